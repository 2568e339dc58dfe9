# These print timings, so ctest does not run them.
add_executable(sampler_bench sampler_bench.cpp)
target_link_libraries(sampler_bench PRIVATE plait_sampling)

add_executable(overhead_bench overhead_bench.cpp)
target_link_libraries(overhead_bench PRIVATE plait_openai)
target_compile_definitions(overhead_bench PRIVATE
                           PLAIT_MODEL="${PROJECT_SOURCE_DIR}/tests/fixtures/models/llama")

foreach(name pause speculation)
  add_executable(${name}_bench ${name}_bench.cpp)
  target_link_libraries(${name}_bench PRIVATE plait_engine)
endforeach()
