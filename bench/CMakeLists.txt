# These print timings, so ctest does not run them.
add_executable(sampler_bench sampler_bench.cpp)
target_link_libraries(sampler_bench PRIVATE plait_sampling)

foreach(name overhead queue)
  add_executable(${name}_bench ${name}_bench.cpp)
  target_link_libraries(${name}_bench PRIVATE plait_api)
  target_compile_definitions(${name}_bench PRIVATE
                             PLAIT_MODEL="${PROJECT_SOURCE_DIR}/tests/fixtures/models/llama")
endforeach()

foreach(name constraints pause speculation)
  add_executable(${name}_bench ${name}_bench.cpp)
  target_link_libraries(${name}_bench PRIVATE plait_engine)
endforeach()
