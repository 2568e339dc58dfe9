target_link_libraries(models_test PRIVATE plait_backend)

# tests/full/test_real_models.py runs this.
add_executable(dump_logits full/dump_logits.cpp models/forward.cpp)
target_link_libraries(dump_logits PRIVATE plait_models plait_backend GTest::gtest)
