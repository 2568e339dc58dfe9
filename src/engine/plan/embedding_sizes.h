// The options that an embedding model is planned with.
#pragma once
#include "engine/load/model_spec.h"
#include "plait/config.h"

namespace plait::engine {

// For the served model. Throws an Error for an option that it cannot honour.
EngineConfig sizes_for_embedding(const EngineConfig& config, const ModelSpec& model);

// For --embedding-model. The options that are set are the other model's.
EngineConfig sizes_for_embedding_beside(const EngineConfig& config, const ModelSpec& model);

}  // namespace plait::engine
