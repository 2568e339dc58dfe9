// Models that turn a text into a vector: BERT, and Qwen3 without its lm_head.
#pragma once
#include <string_view>

#include "formats/checkpoint.h"
#include "models/model.h"

namespace plait::models {

// This names the output that has the last hidden state of every token.
inline constexpr std::string_view kHiddenStates = "hidden states";

bool is_embedding_model(const formats::ModelFiles& files, const formats::Config& config);

// Works like record(), but the only output is kHiddenStates. No layer has a window.
Model record_embedding_model(const formats::Config& config);

// Gives old BERT tensors today's names, and drops the output stages that only training used.
formats::Checkpoint tensors_for_embedding(formats::Checkpoint checkpoint);

}  // namespace plait::models
