// Multi-token prediction (DeepSeek-AI, "DeepSeek-V3 Technical Report", 2024): a draft head that is
// trained with its model and saved among its tensors. It has an EAGLE's inputs and outputs.
#pragma once
#include <optional>
#include <string_view>

#include "formats/checkpoint.h"
#include "models/model.h"

namespace plait::models {

// Gives nothing if the family has no such head. Its tables have the names of the model's.
std::optional<Model> record_mtp_head(const formats::Config& config);

// Makes a model's compiled program also output the head's features. Its weights stay as they are.
void add_mtp_features(program::Program& program);

// Whether a tensor of this name shows that a checkpoint has the head.
bool marks_mtp_head(std::string_view tensor);

// Picks the tensors that the head's program reads, under its names.
formats::Checkpoint tensors_for_mtp_head(const formats::Checkpoint& model,
                                         const program::Program& head);

}  // namespace plait::models
