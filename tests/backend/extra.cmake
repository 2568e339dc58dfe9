# These folders hold programs of their own.
get_target_property(backend_sources backend_test SOURCES)
list(FILTER backend_sources EXCLUDE REGEX "/tests/backend/(cuda|gpu/standalone|webgpu)/")
set_target_properties(backend_test PROPERTIES SOURCES "${backend_sources}")

# Each of these includes the kernels, for an instruction set of its own.
set_source_files_properties(backend/modelled/avx512.cpp backend/modelled/avx_vnni.cpp PROPERTIES
                            SKIP_UNITY_BUILD_INCLUSION ON)
# Sanitizers would find in it only what they find in the kernels for AVX2.
set_source_files_properties(backend/modelled/avx_vnni.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
# No 64-byte vector leaves this file.
set_source_files_properties(backend/modelled/avx512.cpp PROPERTIES COMPILE_OPTIONS -Wno-psabi)

# The tests of the CPU's kernels, for each of WebAssembly's two sets. tests/full runs them in Node.
if(EMSCRIPTEN)
  set(kernel_tests ${backend_sources})
  list(FILTER kernel_tests INCLUDE REGEX
       "/backend/(cases|rig|(conformance|half_floats|oracle|self_check)_test|modelled/.*)\\.cpp$")
  add_library(kernel_tests OBJECT EXCLUDE_FROM_ALL ${kernel_tests})
  plait_compile_by_folder(kernel_tests)
  target_include_directories(kernel_tests PRIVATE .)
  target_link_libraries(kernel_tests PUBLIC plait_backend GTest::gmock GTest::gtest_main)
  foreach(set simd128 relaxed)
    add_executable(${set}_kernels_test EXCLUDE_FROM_ALL $<TARGET_OBJECTS:kernel_tests>)
    target_link_libraries(${set}_kernels_test PRIVATE kernel_tests)
    plait_run_in_node(${set}_kernels_test)
  endforeach()
  target_link_libraries(relaxed_kernels_test PRIVATE plait_relaxed_kernels)
  add_subdirectory(backend/webgpu EXCLUDE_FROM_ALL)
endif()

get_target_property(has_vulkan plait_backend PLAIT_HAS_VULKAN)
if(NOT has_vulkan)
  file(GLOB vulkan_tests backend/vulkan/*.cpp)
  set_source_files_properties(${vulkan_tests} PROPERTIES HEADER_FILE_ONLY ON)
endif()

get_target_property(has_cuda plait_backend PLAIT_HAS_CUDA)
if(has_cuda AND NOT PLAIT_SANITIZE)
  add_subdirectory(backend/cuda)
endif()

# scripts/test-gpu builds this as a project of its own. It is here for the linter.
file(GLOB check_sources backend/gpu/standalone/*.cpp)
add_executable(gpu_check EXCLUDE_FROM_ALL ${check_sources} backend/cases.cpp backend/gpu/checks.cpp
                                          backend/rig.cpp)
plait_compile_by_folder(gpu_check)
target_include_directories(gpu_check PRIVATE .)
target_link_libraries(gpu_check PRIVATE plait_backend)
