# The module behind tests/full/test_webgpu.py.
add_executable(webgpu_checks checks_in_browser.cpp ../cases.cpp ../gpu/checks.cpp ../rig.cpp)
target_include_directories(webgpu_checks PRIVATE ../..)
target_link_libraries(webgpu_checks PRIVATE plait_backend)
target_compile_options(webgpu_checks PRIVATE -O1)
target_link_options(webgpu_checks PRIVATE --no-entry -O1 -sEXPORT_ES6 -sENVIRONMENT=web,worker
                    -sEXPORTED_FUNCTIONS=_list_checks,_open_device,_run_check
                    -sEXPORTED_RUNTIME_METHODS=UTF8ToString,wasmExports)
set_target_properties(webgpu_checks PROPERTIES UNITY_BUILD ON SUFFIX .mjs
                                               RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
