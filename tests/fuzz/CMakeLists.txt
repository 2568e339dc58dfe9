# The fuzz targets. Every build of the tests compiles them, so that they keep up with the code, and
# scripts/fuzz links them with libFuzzer.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(fuzz_targets OBJECT ${sources})
plait_compile_by_folder(fuzz_targets)
target_include_directories(fuzz_targets PUBLIC ..)
target_link_libraries(fuzz_targets PUBLIC plait_formats plait_grammar plait_text)
target_compile_definitions(fuzz_targets PRIVATE
                           PLAIT_FUZZ_MODEL="${PROJECT_SOURCE_DIR}/tests/fixtures/models/llama"
                           PLAIT_FUZZ_SYNTAXES="${PROJECT_SOURCE_DIR}/tests/fixtures/call_syntaxes.json")

if(PLAIT_SANITIZE MATCHES "fuzzer")
  # The engine would take most of the build's time, so the parsers in the layers that use it are
  # compiled apart.
  set(src ${PROJECT_SOURCE_DIR}/src)
  set(chat answer_constraint answer_form answer_parser argument_reader call_reader literals
           parameter_types tools)
  list(TRANSFORM chat REPLACE ".+" "${src}/chat/\\0.cpp")
  set(api field openai/conversation openai/request openai/tools response_format settings
          tool_reading content anthropic/request ollama/request responses/items responses/lark
          responses/lark_parser responses/request responses/store responses/tools)
  list(TRANSFORM api REPLACE ".+" "${src}/api/\\0.cpp")
  set(server host_names http/message http/request_reader)
  list(TRANSFORM server REPLACE ".+" "${src}/server/\\0.cpp")
  set(engine generation_defaults mlc_chat text_files)
  list(TRANSFORM engine REPLACE ".+" "${src}/engine/load/\\0.cpp")

  add_executable(fuzz ${chat} ${api} ${server} ${engine} ${src}/sampling/token_rules.cpp
                      ../support/temp_dir.cpp)
  plait_compile_by_folder(fuzz)
  target_link_libraries(fuzz PRIVATE fuzz_targets)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
  set_target_properties(fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
else()
  target_compile_options(fuzz_targets PRIVATE -O0)
endif()
