// Refuses ranks that would not compute one model together. Both checks are collective, and throw on
// every rank. Files are compared by all of their bytes, unless they are the very same files.
#pragma once
#include "engine/load/model_spec.h"
#include "engine/ranks/process_group.h"

namespace plait::engine {

void check_same_build(const ProcessGroup& group);

// `adapter` is --lora, if that applies to this model.
void check_same_model(const ProcessGroup& group, const ModelSpec& model, const std::string& adapter,
                      ThreadPool& pool);

}  // namespace plait::engine
