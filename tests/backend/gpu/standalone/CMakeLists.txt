# The program behind scripts/test-gpu. It is a project of its own so that it needs no library: bare/
# takes the place of fmt and spdlog. Its binary can be copied to another machine.
cmake_minimum_required(VERSION 3.22)
set(CMAKE_BUILD_TYPE Release)
project(plait_gpu_check LANGUAGES CXX)

get_filename_component(root ../../../.. ABSOLUTE)
include(${root}/cmake/Compiler.cmake)
include(${root}/cmake/Layers.cmake)
include(${root}/cmake/Gpu.cmake)
set(PLAIT_UNITY ON)

file(GLOB sources CONFIGURE_DEPENDS *.cpp bare/*.cpp ${root}/src/program/*.cpp
                                    ${root}/src/backend/positions.cpp
                                    ${root}/src/backend/self_check.cpp)
foreach(folder cuda gpu host reference vulkan)
  file(GLOB more CONFIGURE_DEPENDS ${root}/src/backend/${folder}/*.cpp)
  list(APPEND sources ${more})
endforeach()
plait_base_sources(base digest json json_writer log utf8)
list(APPEND sources ${base})
foreach(name cases gpu/checks rig)
  list(APPEND sources ${root}/tests/backend/${name}.cpp)
endforeach()

add_executable(gpu_check ${sources})
plait_compile_by_folder(gpu_check)
# It would otherwise join the unit of src/backend/gpu, whose folder has the same name.
set_source_files_properties(${root}/tests/backend/gpu/checks.cpp PROPERTIES UNITY_GROUP backend)
plait_add_gpu_drivers(gpu_check)
target_include_directories(gpu_check PRIVATE bare ${root}/src ${root}/include ${root}/tests)
# Nothing here reads a text file, so the linker drops the code that would need ICU's headers.
target_compile_options(gpu_check PRIVATE -ffunction-sections)
target_link_options(gpu_check PRIVATE LINKER:--gc-sections)
target_link_libraries(gpu_check PRIVATE -pthread -static-libstdc++ -static-libgcc ${CMAKE_DL_LIBS})
