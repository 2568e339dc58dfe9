// Models that turn a text into a vector: BERT, and Qwen3 without its output head.
#pragma once
#include <string_view>

#include "formats/checkpoint.h"
#include "models/model.h"

namespace plait::models {

inline constexpr std::string_view kHiddenStates = "hidden states";  // The last, for every token.

bool is_embedding_model(const formats::ModelFiles& files, const formats::Config& config);

// As record(), but the only output is kHiddenStates. No layer has a window.
Model record_embedding_model(const formats::Config& config);

// With today's names, and without the heads that the model was trained with.
formats::Checkpoint tensors_for_embedding(formats::Checkpoint checkpoint);

}  // namespace plait::models
