# CUDA without a GPU. With stand_in/ of the build folder in LD_LIBRARY_PATH, any of our programs
# finds a cuda:0.
get_target_property(kernels plait_backend PLAIT_CUDA_SOURCES)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS
  "-O1;-w;-fno-strict-aliasing;-include;${CMAKE_CURRENT_SOURCE_DIR}/stand_in/intrinsics.h")
# The subgroup size is chosen at run time, but for kernels that need it as a constant.
foreach(kernel IN LISTS kernels)
  file(STRINGS ${kernel} path REGEX "/kernels/")
  string(REGEX REPLACE ".*\"(.*)\"" "${PROJECT_SOURCE_DIR}/src/\\1" path "${path}")
  file(READ ${path} text)
  if(path MATCHES "[.]cu$" OR text MATCHES "HAS_TENSOR_CORES")
    set_source_files_properties(${kernel} PROPERTIES COMPILE_DEFINITIONS HAS_FIXED_WARP_SIZE)
  endif()
endforeach()
add_library(cuda_stand_in SHARED stand_in/driver_api.cpp stand_in/tensor_cores.cpp stand_in/threads.cpp
            ${kernels})
target_include_directories(cuda_stand_in PRIVATE ../.. ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/src/backend)
target_include_directories(cuda_stand_in SYSTEM PRIVATE ${PLAIT_CUDA_HEADERS})
set_target_properties(cuda_stand_in PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand_in)
add_custom_command(TARGET cuda_stand_in POST_BUILD WORKING_DIRECTORY ${PROJECT_BINARY_DIR}/stand_in
                   COMMAND ${CMAKE_COMMAND} -E create_symlink libcuda.so.1 libnvidia-ml.so.1)

add_executable(cuda_test cuda_driver_test.cpp)
target_link_libraries(cuda_test PRIVATE plait_backend cuda_stand_in test_support)
add_test(NAME cuda.0 COMMAND cuda_test --gtest_brief=1)
