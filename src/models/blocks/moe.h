// A mixture of experts (MoE) in place of the feed-forward network, in the module `mlp`.
#pragma once
#include "models/blocks/block.h"

namespace plait::models {

// A router scores the experts, and each token gets the weighted sum of its top k.
struct Moe {
  int experts;
  int inner_size;  // Each expert is a gated MLP of this size.
  program::Experts::Rule rule;
  std::string router = "gate";
  bool bias = false;        // The router and the experts have biases.
  bool transposed = false;  // The experts' matrices are stored as [inputs, outputs].

  ValueId operator()(Builder& b, ValueId x, const Layer& layer) const;
};

// The routing weights are the softmax of the top k scores.
Moe read_moe(const Config& config, int default_experts, std::string_view size_key,
             program::Activation activation);

// Reads an MoE as Qwen2-MoE and Qwen3-MoE have it, with `hidden_act` and `norm_topk_prob`.
Moe read_qwen_moe(const Config& config, int default_experts);

// Adds to `routed` an expert that every token uses, scaled by the sigmoid of a gate.
Block with_shared_expert(const Moe& routed, int inner_size);

// Uses `dense` in the layers that `mlp_only_layers` and `decoder_sparse_step` leave without
// experts, and `sparse` in the rest.
Block sparse_or_dense(const Config& config, Block sparse, Block dense);

}  // namespace plait::models
