// Feed-forward networks: with a gate (SwiGLU or GeGLU), and without.
#pragma once
#include "models/blocks/block.h"

namespace plait::models {

// The modules within an MLP's. If `gate` and `up` are the same, it has the rows of both.
struct MlpModules {
  std::string gate = "gate_proj";
  std::string up = "up_proj";
  std::string down = "down_proj";
};

// Computes down_proj(activation(gate_proj(x)) * up_proj(x)).
struct GatedMlp {
  int inner_size;
  program::Activation activation;
  bool bias = false;
  std::string module = "mlp";
  MlpModules names = {};

  ValueId operator()(Builder& b, ValueId x, const Layer& layer) const;
};

// Computes down_proj(activation(up_proj(x))).
struct PlainMlp {
  int inner_size;
  program::Activation activation;
  bool bias = false;
  std::string module = "mlp";
  MlpModules names = {};

  ValueId operator()(Builder& b, ValueId x, const Layer& layer) const;
};

// Reads `intermediate_size` and the activation. The result has no biases.
GatedMlp read_gated_mlp(const Config& config, std::string_view activation_key = "hidden_act",
                        std::string_view default_activation = "silu");

// The same, with biases if `mlp_bias` asks for them.
GatedMlp read_gated_mlp_with_bias(const Config& config);

// The result has biases. Unless the config says otherwise, it is four times as wide as the model.
PlainMlp read_plain_mlp(const Config& config, const std::string& up, const std::string& down,
                        std::string_view activation_key = "hidden_act");

}  // namespace plait::models
