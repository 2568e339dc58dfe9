plait_layer(capi USES api)
target_compile_definitions(plait_capi PRIVATE PLAIT_VERSION="${PROJECT_VERSION}")

# libplait.so. Nothing in it calls the public functions, so their objects are named outright.
add_library(plait_library SHARED $<TARGET_OBJECTS:plait_capi> $<TARGET_OBJECTS:plait_chat>
                                 $<TARGET_OBJECTS:plait_engine>)
add_library(plait::plait ALIAS plait_library)
target_link_libraries(plait_library PRIVATE plait_capi)
target_include_directories(plait_library INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(plait_library INTERFACE cxx_std_20)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(plait_library PRIVATE LINKER:--version-script=${exports})
set_target_properties(plait_library PROPERTIES
  OUTPUT_NAME plait EXPORT_NAME plait LINKER_LANGUAGE CXX LINK_DEPENDS ${exports}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
