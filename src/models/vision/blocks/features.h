// LLaVA's way from an encoder to the text model: the hidden states of some layers, and an MLP.
#pragma once
#include <span>
#include <vector>

#include "models/blocks/block.h"
#include "models/vision/vision.h"

namespace plait::models {

// Reads indices into transformers' hidden_states, which has the input of each layer, and then the
// output of the last, at -1. The result has none under 0.
std::vector<int> read_feature_layers(const Config& config, std::string_view key, int layers,
                                     int usual = -2);

// The default strategy drops the first row, even where that is no class token.
bool drops_first_row(const Config& config);

ValueId side_by_side(Builder& b, std::span<const ValueId> states, std::span<const int> chosen);

ValueId llava_mlp(Builder& b, ValueId x, const Multimodal& model, bool usually_has_bias);

}  // namespace plait::models
