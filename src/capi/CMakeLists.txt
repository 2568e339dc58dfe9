plait_layer(capi USES api)
target_compile_definitions(plait_capi PRIVATE PLAIT_VERSION="${PROJECT_VERSION}")
if(EMSCRIPTEN)
  include(web/module.cmake)
  return()
endif()

# libplait.so. Nothing in it calls the public functions, so their objects are named outright.
add_library(plait_library SHARED $<TARGET_OBJECTS:plait_capi> $<TARGET_OBJECTS:plait_chat>
                                 $<TARGET_OBJECTS:plait_engine>)
add_library(plait::plait ALIAS plait_library)
target_link_libraries(plait_library PRIVATE plait_capi)
target_include_directories(plait_library INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(plait_library INTERFACE cxx_std_20)
# What include/plait marks PLAIT_API, the types of its exceptions, and a wheel's main().
plait_export_only(plait_library plait_* _ZN5plait6Engine* _ZNK5plait6Engine* _ZN5plait11plan_memory*
                  _ZN5plait8describe* _ZN5plait8ChatTurn* _ZNK5plait8ChatTurn*
                  _ZN5plait7Runtime* _ZNK5plait7Runtime* _ZN5plait5Image* _ZNK5plait5Image*
                  _ZTIN5plait* _ZTSN5plait* _ZTVN5plait* main*)
# Its signal handler and the destructors of its threads must outlast a dlclose().
target_link_options(plait_library PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:-z,nodelete>)
set_target_properties(plait_library PROPERTIES
  OUTPUT_NAME plait EXPORT_NAME plait LINKER_LANGUAGE CXX
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
