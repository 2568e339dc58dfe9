// Feed-forward networks: with a gate (SwiGLU or GeGLU), and without.
#pragma once
#include "models/blocks/block.h"

namespace plait::models {

// Computes down_proj(activation(gate_proj(x)) * up_proj(x)).
struct GatedMlp {
  int inner_size;
  program::Activation activation;
  bool bias = false;
  std::string module = "mlp";

  ValueId operator()(Builder& b, ValueId x, const Layer& layer) const;
};

// Computes down_proj(activation(up_proj(x))).
struct PlainMlp {
  int inner_size;
  program::Activation activation;
  bool bias = false;
  std::string module = "mlp";

  ValueId operator()(Builder& b, ValueId x, const Layer& layer) const;
};

// Reads `intermediate_size` and the activation. The result has no biases.
GatedMlp read_gated_mlp(const Config& config, std::string_view activation_key = "hidden_act",
                        std::string_view default_activation = "silu");

// The same, with biases if `mlp_bias` asks for them.
GatedMlp read_gated_mlp_with_bias(const Config& config);

}  // namespace plait::models
