// Turns a model's config into its program.
#pragma once
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "formats/config.h"
#include "program/builder.h"

namespace plait::models {

struct Hyperparameters {
  std::string family;  // The config's model_type.
  int vocabulary;      // Rows of the embedding, and so logits. The tokenizer may have fewer.
  int max_context;
  int hidden_size;
  int layers;
  bool is_encoder = false;  // Tokens see later ones too, so a step must hold a whole input.
};

// Makes what a draft head feeds on, from the stream that enters each layer (and then the one that
// leaves the last) and the hidden state after the final norm.
using Tap = std::function<program::ValueId(
    program::Builder&, std::span<const program::ValueId> streams, program::ValueId hidden)>;

inline constexpr std::string_view kFeatures = "features";  // The tap's output, for every token.

struct Model {
  Hyperparameters hparams;
  program::Program program;  // As recorded: not yet compiled, and with f32 weights.
};

// Needs no weights. Throws an Error for a family or a setting that is not supported.
Model record(const formats::Config& config, const Tap& tap = {});

}  // namespace plait::models
