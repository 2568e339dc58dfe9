# One test program per layer, made of every source in the folder of the same name.
find_package(GTest REQUIRED)

plait_glob(support_sources ${CMAKE_CURRENT_SOURCE_DIR}/support *.cpp)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_support PUBLIC plait_base GTest::gmock GTest::gtest_main)
# Test bodies gain little from the optimizer and take three times as long to build with it.
target_compile_options(test_support PUBLIC -O0)

# The other layers' tests need child processes, threads of the engine's own or the shared library.
set(tested_layers ${PLAIT_LAYERS})
if(EMSCRIPTEN)
  set(tested_layers backend)
endif()

foreach(layer IN LISTS tested_layers)
  plait_glob(sources ${CMAKE_CURRENT_SOURCE_DIR}/${layer} *.cpp)
  if(sources AND (PLAIT_IMAGES OR NOT layer STREQUAL image))
    add_executable(${layer}_test ${sources})
    plait_compile_by_folder(${layer}_test)
    target_link_libraries(${layer}_test PRIVATE plait_${layer} test_support)
    # In parts, so that the slowest program does not run on one core while the others idle.
    # scripts/report_tests.py reads the reports, since ctest cannot see a skipped test.
    foreach(part RANGE 3)
      add_test(NAME ${layer}.${part} COMMAND ${layer}_test --gtest_brief=1
               --gtest_output=xml:${PROJECT_BINARY_DIR}/test-reports/${layer}.${part}.xml)
      set_tests_properties(${layer}.${part} PROPERTIES
                           ENVIRONMENT "GTEST_TOTAL_SHARDS=4;GTEST_SHARD_INDEX=${part}")
    endforeach()
    if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${layer}/extra.cmake)
      include(${layer}/extra.cmake)
    endif()
  endif()
endforeach()

set_source_files_properties(support/files.cpp PROPERTIES COMPILE_DEFINITIONS
                            "PLAIT_ROOT=\"${PROJECT_SOURCE_DIR}\"")

if(PLAIT_SERVER AND NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(fuzz)
endif()
