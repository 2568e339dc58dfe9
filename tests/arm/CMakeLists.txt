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

set(googletest /usr/src/googletest/googletest)
set(googlemock /usr/src/googletest/googlemock)
file(GLOB_RECURSE product CONFIGURE_DEPENDS ${root}/src/program/*.cpp ${root}/src/backend/*.cpp)
foreach(name arena error file machine math thread_pool units)
  list(APPEND product ${root}/src/base/${name}.cpp)
endforeach()
file(GLOB_RECURSE tests CONFIGURE_DEPENDS ${root}/tests/backend/*.cpp)
list(APPEND tests ${root}/tests/base/math_test.cpp)
set(libraries ${googletest}/src/gtest-all.cc ${googletest}/src/gtest_main.cc
              ${googlemock}/src/gmock-all.cc ${root}/src/base/log.cpp)

add_executable(backend_test ${product} ${tests} ${libraries})
target_include_directories(backend_test PRIVATE ${root}/src ${root}/include ${root}/tests)
target_include_directories(backend_test SYSTEM PRIVATE ${googletest} ${googletest}/include
                                                       ${googlemock} ${googlemock}/include)
target_link_options(backend_test PRIVATE -static)

file(GLOB kernels ${root}/src/backend/cpu/isa/neon*.cpp)
set_source_files_properties(${kernels} PROPERTIES COMPILE_OPTIONS -O3)
set_source_files_properties(${tests} ${libraries} PROPERTIES COMPILE_OPTIONS -O0)
# This one file holds the code of fmt for all the others.
set_source_files_properties(${root}/src/base/log.cpp PROPERTIES COMPILE_DEFINITIONS FMT_HEADER_ONLY)
