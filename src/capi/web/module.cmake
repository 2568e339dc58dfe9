# The target plait_web fills core/ in the build folder: both modules, their glue, and js/core.
add_library(plait_exports OBJECT web/main.cpp)
target_link_libraries(plait_exports PUBLIC plait_capi)
target_compile_definitions(plait_exports PRIVATE PLAIT_VERSION="${PROJECT_VERSION}")
target_link_options(plait_exports INTERFACE
  --no-entry -sMODULARIZE -sEXPORT_ES6 -sEXPORT_NAME=createModule -sENVIRONMENT=web,worker,node
  -sFORCE_FILESYSTEM -sEXPORTED_FUNCTIONS=_malloc,_free
  -sEXPORTED_RUNTIME_METHODS=FS,PThread,UTF8ToString,stringToUTF8,lengthBytesUTF8
  -sDYNAMIC_EXECUTION=0  # So a page's Content-Security-Policy need not allow eval.
  # A worker cannot start while its parent waits, so all start first, and none is added later.
  -sPTHREAD_POOL_SIZE=Module.workers -sPTHREAD_POOL_SIZE_STRICT=2)

foreach(kind simd128 relaxed)
  add_executable(plait_${kind} $<TARGET_OBJECTS:plait_exports>)
  target_link_libraries(plait_${kind} PRIVATE plait_exports)
  set_target_properties(plait_${kind} PROPERTIES OUTPUT_NAME engine RUNTIME_OUTPUT_DIRECTORY ${kind})
endforeach()
target_link_libraries(plait_relaxed PRIVATE plait_relaxed_kernels)

add_custom_target(plait_web ALL
  COMMAND ${CMAKE_COMMAND} -DSIMD128=$<TARGET_FILE_DIR:plait_simd128>
          -DRELAXED=$<TARGET_FILE_DIR:plait_relaxed> -DSOURCES=${PROJECT_SOURCE_DIR}/js/core
          -DOUT=${PROJECT_BINARY_DIR}/core -P ${CMAKE_CURRENT_LIST_DIR}/stage.cmake
  DEPENDS plait_simd128 plait_relaxed VERBATIM)
