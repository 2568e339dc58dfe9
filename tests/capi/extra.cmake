# The examples, against the shared library alone, for tests/e2e/test_examples.py.
enable_language(C)
foreach(name batch tools)
  add_executable(example_${name} ${PROJECT_SOURCE_DIR}/examples/${name}.cpp)
  target_compile_options(example_${name} PRIVATE -O0)
  target_link_libraries(example_${name} PRIVATE plait::plait)
endforeach()
add_executable(example_stream ${PROJECT_SOURCE_DIR}/examples/stream.c)
set_target_properties(example_stream PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF
                      COMPILE_OPTIONS "-Wall;-Wextra;-Wpedantic;-Wstrict-prototypes;-Werror")
target_link_libraries(example_stream PRIVATE plait::plait)
