# The fuzz targets. Every build of the tests compiles them, so that they keep up with the code, and
# scripts/fuzz links them with libFuzzer.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(fuzz_targets OBJECT ${sources})
plait_compile_by_folder(fuzz_targets)
target_include_directories(fuzz_targets PUBLIC ..)
target_link_libraries(fuzz_targets PUBLIC plait_server plait_image)
target_compile_definitions(fuzz_targets PRIVATE
                           PLAIT_FUZZ_MODEL="${PROJECT_SOURCE_DIR}/tests/fixtures/models/llama"
                           PLAIT_FUZZ_SYNTAXES="${PROJECT_SOURCE_DIR}/tests/fixtures/call_syntaxes.json")

if(PLAIT_SANITIZE MATCHES "fuzzer")
  add_executable(fuzz ../support/temp_dir.cpp)
  target_link_libraries(fuzz PRIVATE fuzz_targets)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
  set_target_properties(fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
else()
  target_compile_options(fuzz_targets PRIVATE -O0)
endif()
