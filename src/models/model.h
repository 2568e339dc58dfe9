// Turns a model's config into its program.
#pragma once
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "formats/config.h"
#include "models/vision/image_tokens.h"
#include "program/builder.h"

namespace plait::models {

struct Hyperparameters {
  std::string family;  // The config's model_type.
  int vocabulary;      // The embedding has this many rows. The tokenizer may have fewer tokens.
  int max_context;
  int hidden_size;
  int layers;
  bool is_encoder = false;  // Tokens see later ones too, so a step must hold a whole input.
  // It reads pairs of texts, and its Input op takes each token's type, as 0 or 1.
  bool reads_token_types = false;
  bool lacks_indexer = false;  // The context ends where sparse attention would begin.
};

// A hidden-state hook records a draft head's input. `residuals` has the residual stream as it
// enters each layer and as it leaves the last, and `hidden` is the state after the final norm.
using HiddenStateHook = std::function<program::ValueId(
    program::Builder&, std::span<const program::ValueId> residuals, program::ValueId hidden)>;

// This names the output that has the hook's result for every token.
inline constexpr std::string_view kFeatures = "features";

struct Model {
  Hyperparameters hparams;
  program::Program program;  // It is not compiled yet, and its weights are f32.
};

// Needs no weights. Throws an Error for a family or a setting that is not supported. With `images`,
// the program takes a vision tower's rows. Its weights and its results for text stay the same.
Model record(const formats::Config& config, const HiddenStateHook& hook = {},
             const ImageTokens* images = nullptr);

}  // namespace plait::models
