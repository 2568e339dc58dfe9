// RMSNorm and LayerNorm.
#pragma once
#include "models/blocks/block.h"

namespace plait::models {

using Normalizer = std::function<ValueId(Builder&, ValueId x, const std::string& module)>;

struct RmsNorm {
  float epsilon;
  float gain_addend = 0;  // Gemma and Qwen3.5 multiply by 1 + weight.

  ValueId operator()(Builder& b, ValueId x, const std::string& module) const;
  // Normalizes each attention head on its own, with the same gain (QK-norm).
  ValueId per_head(Builder& b, ValueId x, int head_size, const std::string& module) const;
};

RmsNorm read_rms_norm(const Config& config, float gain_addend = 0);

struct LayerNorm {
  float epsilon;
  bool has_bias = true;
  float gain_addend = 0;

  ValueId operator()(Builder& b, ValueId x, const std::string& module) const;
  ValueId per_head(Builder& b, ValueId x, int head_size, const std::string& module) const;
  // The same with no bias, and with a gain of its own for each head.
  ValueId per_head_apart(Builder& b, ValueId x, int head_size, const std::string& module) const;
};

LayerNorm read_layer_norm(const Config& config, std::string_view key, double default_epsilon);

}  // namespace plait::models
