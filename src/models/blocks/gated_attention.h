// Qwen3.5's attention, with QK-norm and an output gate.
#pragma once
#include "models/blocks/attention.h"
#include "models/blocks/norms.h"

namespace plait::models {

struct GatedAttention {
  Attention attention;
  RmsNorm norm;

  ValueId operator()(Builder& b, ValueId x, const Layer& layer) const;
};

}  // namespace plait::models
