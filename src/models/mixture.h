// The feed-forward block of a mixture of experts.
#pragma once
#include <string>
#include <vector>

#include "models/decoder.h"

namespace plait::models {

struct Mixture {
  int experts;
  int inner_size;  // Of each expert.
  program::Experts::Rule rule;
  int shared_size = 0;  // Of an expert that every token uses, behind a gate. 0 for none.
  std::string router = "gate";
  bool bias = false;              // In the router and the experts.
  bool transposed = false;        // The experts' matrices.
  std::vector<int> dense_layers;  // Which have a plain feed-forward network instead.
};

// Its shares are the softmax of the chosen experts' scores.
Mixture read_mixture(const Config& config, int usual_experts, std::string_view size_key);

// As Qwen has it, with `norm_topk_prob` and dense layers.
Mixture read_qwen_mixture(const Config& config, int usual_experts);

// `at` comes before the names of the block's tensors.
ValueId mix_experts(Builder& b, ValueId x, const Mixture& mixture, const std::string& at);

}  // namespace plait::models
