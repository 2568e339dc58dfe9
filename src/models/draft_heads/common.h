// What the kinds of draft head have in common.
#pragma once
#include "models/blocks/attention.h"
#include "models/blocks/mlp.h"
#include "models/blocks/norms.h"
#include "models/draft_heads/draft_head.h"

namespace plait::models {

inline constexpr const char* kDraftEmbedding = "embed_tokens.weight";
inline constexpr const char* kDraftLmHead = "lm_head.weight";

inline constexpr std::string_view kOtherModelCure =
    "This head was made for another model: serve that one, or give --additional-models a head for "
    "this one";

// Throws if the key is present and is not the target's value.
void check_fits(const Config& config, std::string_view key, int target_value);

// Gives a draft head's tensors the names that the programs use, whichever layout it was saved in.
formats::Checkpoint in_common_layout(const formats::Checkpoint& head);

// This hook passes on the target's last hidden state.
ValueId last_hidden_state(Builder& b, std::span<const ValueId> residuals, ValueId hidden);

// Llama's layers, of which the first has no input norm: each version of EAGLE makes that layer's
// attention input in its own way.
struct EagleLayers {
  explicit EagleLayers(const Config& config);
  ValueId operator()(Builder& b, ValueId residual, ValueId first_input) const;

  RmsNorm norm;
  Attention attention;
  GatedMlp mlp;
  Hyperparameters hparams;
};

}  // namespace plait::models
