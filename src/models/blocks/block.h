// What all blocks have in common. A block is a value that is read from the config, and that records
// one part of a layer when it is called. A family's layer function composes them.
#pragma once
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/config.h"
#include "program/builder.h"

namespace plait::models {

using formats::Config;
using program::Builder;
using program::ValueId;

// These are far above any real model's sizes, and low enough that multiplying them cannot overflow.
inline constexpr Config::Range kVocabularyRange{1, 1 << 21};
inline constexpr Config::Range kContextRange{1, 1 << 24};  // Floats count exactly this far.
inline constexpr Config::Range kHiddenRange{1, 1 << 16};
inline constexpr Config::Range kFeedForwardRange{1, 1 << 18};
inline constexpr Config::Range kLayersRange{1, 512};
inline constexpr Config::Range kHeadsRange{1, 512};
inline constexpr Config::Range kHeadSizeRange{2, 512};
inline constexpr Config::Range kStateSizeRange{1, program::LinearAttention::kMaxHeadSize};
inline constexpr Config::Range kTapsRange{1, program::Convolve::kMaxTaps};
inline constexpr Config::Range kEpsilonRange{0, 1};
inline constexpr Config::Range kMultiplierRange{1e-6, 1e6};

// The layer that is being recorded. `layer / "mlp"` names a module, as in "model.layers.3.mlp".
struct Layer {
  Layer(std::string_view prefix, int number);
  std::string operator/(std::string_view module) const;

  int index;
  std::string name;
};

using Block = std::function<ValueId(Builder&, ValueId x, const Layer&)>;

// Uses the tensors `module`.weight and, if `bias` is set, `module`.bias.
ValueId linear(Builder& b, ValueId x, int width, const std::string& module, bool bias);

// Records a projection for each of `widths`, whose rows are stacked in the tensor `module`.weight.
// With several `turns`, it has an equal share of each projection at a time.
std::vector<ValueId> stacked_linear(Builder& b, ValueId x, const std::vector<int>& widths,
                                    const std::string& module, bool bias = false, int turns = 1);

// A family's own name for a setting.
struct Alias {
  std::string_view usual;
  std::string_view own;
  Config::Range range;
};

// Gives a config in which blocks find those settings. As in transformers, a usual name wins.
Config with_usual_names(const Config& config, const std::vector<Alias>& aliases);

// Does that for the names of GPT-2's sizes, in a family whose heads and RoPE have no settings.
Config with_gpt_names(const Config& config);

program::Activation read_activation(const Config& config, std::string_view key,
                                    std::string_view fallback);

// Refuses a switch that changes the family's result in transformers and that plait cannot follow.
void refuse_if_true(const Config& config, std::string_view key);

}  // namespace plait::models
