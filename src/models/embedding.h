// Models that turn a text into a vector, or a query and a document into a score: the encoders, and
// Qwen3 without its lm_head.
#pragma once
#include <string_view>

#include "formats/checkpoint.h"
#include "formats/embedding_settings.h"
#include "models/model.h"

namespace plait::models {

// This names the only output. If it is for picked rows, the pooled token's row has the result.
// Otherwise it is the last hidden state of every token, and their mean is left to the caller.
inline constexpr std::string_view kHiddenStates = "hidden states";

bool is_embedding_model(const formats::ModelFiles& files, const formats::Config& config);

// Works like record(). No layer has a window in the cache. A classifier sets the pooling.
Model record_embedding_model(const formats::Config& config, formats::EmbeddingSettings& settings);

// Gives old tensors today's names, and drops those of the heads that the program does not use.
formats::Checkpoint tensors_for_embedding(formats::Checkpoint checkpoint,
                                          const program::Program& program);

}  // namespace plait::models
