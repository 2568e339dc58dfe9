# The back ends and their tests, cross-built for 64-bit Arm, for tests/full/test_other_cpus.py to run.
# It is a project of its own so that it needs no library that was built for Arm.
cmake_minimum_required(VERSION 3.22)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_BUILD_TYPE Release)
project(plait_arm LANGUAGES CXX)

get_filename_component(root ../.. ABSOLUTE)
include(${root}/cmake/Compiler.cmake)
include(${root}/cmake/Layers.cmake)
set(PLAIT_UNITY ON)

include_directories(${root}/src ${root}/include ${root}/tests)

file(GLOB_RECURSE backends CONFIGURE_DEPENDS ${root}/src/program/*.cpp ${root}/src/backend/*.cpp)
list(FILTER backends EXCLUDE REGEX "/ranks/mpi_")
plait_base_sources(base json json_writer)
add_library(backends STATIC ${backends} ${base})
plait_compile_by_folder(backends)
set(PLAIT_VULKAN OFF)
set(PLAIT_CUDA OFF)
include(${root}/cmake/Gpu.cmake)
plait_add_gpu_drivers(backends)
# Only the NEON kernels are optimized as in a release, which keeps the build short.
target_compile_options(backends PRIVATE -O1)
file(GLOB kernels ${root}/src/backend/cpu/isa/*.cpp)
set_source_files_properties(${kernels} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
list(FILTER kernels INCLUDE REGEX "/neon[a-z_]*\\.cpp$")
set_source_files_properties(${kernels} PROPERTIES COMPILE_OPTIONS -O3)
# These hold the code of fmt for all the others.
set_source_files_properties(${root}/src/base/error.cpp ${root}/src/base/log.cpp PROPERTIES
                            COMPILE_OPTIONS "-O0;-DFMT_HEADER_ONLY")

set(gtest /usr/src/googletest/googletest)
set(gmock /usr/src/googletest/googlemock)
plait_glob(tests ${root}/tests/backend *.cpp)
list(FILTER tests EXCLUDE REGEX "/(vulkan/|cuda/|standalone/|mpi_)")
add_executable(backend_test ${tests} ${root}/tests/base/math_test.cpp ${gtest}/src/gtest-all.cc
                            ${gtest}/src/gtest_main.cc ${gmock}/src/gmock-all.cc)
plait_compile_by_folder(backend_test)
target_compile_options(backend_test PRIVATE -O0)
target_include_directories(backend_test SYSTEM PRIVATE ${gtest} ${gtest}/include ${gmock}
                                                       ${gmock}/include)
target_link_libraries(backend_test PRIVATE backends -static)
