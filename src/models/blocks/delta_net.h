// Gated DeltaNet, a recurrent token mixer (linear attention) in the module `linear_attn`. It is
// from "Gated Delta Networks: Improving Mamba2 with Delta Rule" (Yang, Kautz and Hatamizadeh,
// 2024).
#pragma once
#include "models/blocks/norms.h"

namespace plait::models {

struct DeltaNet {
  program::LinearAttention::Shape shape;
  int kernel_size;  // Queries, keys and values first pass a causal convolution this long.
  program::Activation activation;
  RmsNorm norm;
  // In Qwen3.5's GGUF files, out_proj takes the value heads in another order. Quantized columns
  // cannot be moved, so its input is permuted.
  bool has_tiled_output = false;
  bool is_interleaved = false;  // The projections are in in_proj_qkvz and in_proj_ba.
  program::Activation output_gate = program::Activation::silu;

  ValueId operator()(Builder& b, ValueId x, const Layer& layer) const;
};

DeltaNet read_delta_net(const Config& config);

}  // namespace plait::models
