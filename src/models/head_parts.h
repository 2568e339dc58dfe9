// What the kinds of draft head have in common.
#pragma once
#include "models/head.h"
#include "models/llama.h"

namespace plait::models {

inline constexpr const char* kHeadEmbedding = "embed_tokens.weight";
inline constexpr const char* kHeadOutputTable = "lm_head.weight";
inline constexpr const char* kTapPrefix = "tap.";  // Of a head's tensors in the target's program.

inline constexpr std::string_view kOtherModelCure =
    "This head was made for another model: serve that one, or give --additional-models a head for "
    "this one";

// Throws if the key is present and is not the target's value.
void check_fits(const Config& config, std::string_view key, int target_value);

// With the names that the programs use, whichever layout it was saved in.
formats::Checkpoint in_common_layout(const formats::Checkpoint& head);

LlamaLayers eagle_layers(const Config& config);

ValueId tap_hidden(Builder& b, std::span<const ValueId> streams, ValueId hidden);

}  // namespace plait::models
