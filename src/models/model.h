// Turns a model's config into its program.
#pragma once
#include <string>
#include <string_view>
#include <vector>

#include "formats/config.h"
#include "program/program.h"

namespace plait::models {

struct Facts {
  std::string family;  // The config's model_type.
  int vocabulary;      // Rows of the embedding, and so logits. The tokenizer may have fewer.
  int max_context;
  int hidden_size;
  int layers;
};

// Outputs for every token, beside the logits. Draft heads feed on them.
struct Taps {
  bool hidden = false;         // kHidden: the last hidden state, after the final norm.
  std::vector<int> residuals;  // kResiduals: the streams that enter these layers, side by side.
};

inline constexpr std::string_view kHidden = "hidden";
inline constexpr std::string_view kResiduals = "residuals";

struct Model {
  Facts facts;
  program::Program program;  // As recorded: not yet compiled, and with f32 weights.
};

// Needs no weights. Throws an Error for a family or a setting that is not supported.
Model record(const formats::Config& config, const Taps& taps = {});

}  // namespace plait::models
