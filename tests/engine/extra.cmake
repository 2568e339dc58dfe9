target_sources(engine_test PRIVATE models/expected_logits.cpp models/forward.cpp)

add_executable(gpu_probe_child gpu_probe/main.cpp engine/stand_in_gpu.cpp)
target_link_libraries(gpu_probe_child PRIVATE plait_engine test_support)
add_dependencies(engine_test gpu_probe_child)
