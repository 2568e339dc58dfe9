# A project of its own, which needs only an installed plait.
cmake_minimum_required(VERSION 3.22)
project(plait_examples LANGUAGES C CXX)

find_package(plait 0.1 REQUIRED)

add_executable(batch batch.cpp)
target_link_libraries(batch PRIVATE plait::plait)

add_executable(tools tools.cpp)
target_link_libraries(tools PRIVATE plait::plait)

add_executable(stream stream.c)
target_link_libraries(stream PRIVATE plait::plait)
