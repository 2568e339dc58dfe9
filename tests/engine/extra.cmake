target_sources(engine_test PRIVATE models/expected_logits.cpp models/forward.cpp)
