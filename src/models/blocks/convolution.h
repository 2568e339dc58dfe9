// Causal depthwise convolutions, on their own and as LFM2's token mixer.
#pragma once
#include "models/blocks/block.h"

namespace plait::models {

struct Convolution {
  int taps;
  bool bias = false;
  bool is_main_mixer = false;

  // If `module` has filters for `total` columns, those of `x` start at `first`.
  ValueId operator()(Builder& b, ValueId x, const std::string& module, int first = 0,
                     int total = 0) const;
};

// Computes out_proj(C * conv(B * x)) in the module `conv`, where in_proj makes B, C and x.
Block gated_convolution(int taps, bool bias);

}  // namespace plait::models
