// A mixture of experts (MoE) in place of the feed-forward network.
#pragma once
#include "models/blocks/block.h"

namespace plait::models {

inline constexpr Config::Range kExpertsRange{1, 1024};

// A router scores the experts, and each token gets the weighted sum of its top k.
struct Moe {
  int experts;
  int inner_size;  // Each expert is an MLP of this size.
  program::Experts::Rule rule;
  // These four are names within a layer. The last two are of tensors, and are empty for none.
  std::string module = "mlp.experts";
  std::string router = "mlp.gate";
  std::string selection_bias;
  std::string expert_scales;
  bool is_gated = true;
  bool bias = false;        // The router and the experts have biases.
  bool transposed = false;  // The experts' matrices are stored as [inputs, outputs].

  ValueId score(Builder& b, ValueId x, const Layer& layer) const;
  ValueId mix(Builder& b, ValueId x, ValueId scores, const Layer& layer) const;
  // Records both steps, on the same input.
  ValueId operator()(Builder& b, ValueId x, const Layer& layer) const;
};

// The routing weights are the softmax of the top k scores.
Moe read_moe(const Config& config, int default_experts, std::string_view size_key,
             program::Activation activation);

// Reads an MoE as Qwen2-MoE and Qwen3-MoE have it, with `hidden_act` and `norm_topk_prob`.
Moe read_qwen_moe(const Config& config, int default_experts);

// Reads `n_group` and `topk_group`. A group's score is the sum of its `best_experts` highest.
program::Experts::Groups read_expert_groups(const Config& config, const Moe& moe, int best_experts);

// Reads an MoE as DeepSeek V3 has it: `n_routed_experts`, chosen in groups by a sigmoid and a bias,
// with `norm_topk_prob` and `routed_scaling_factor`.
Moe read_sigmoid_moe(const Config& config, program::Activation activation,
                     int default_experts = 256);

// Reads Granite's MoE, with the MLP that every token uses unless `shared_size` is 0.
Block read_granite_moe(const Config& config, int shared_size);

// Adds to `routed` an expert that every token uses, scaled by the sigmoid of a gate.
Block with_shared_expert(const Moe& routed, int inner_size);
// The same with no gate.
Block with_shared_mlp(const Moe& routed, const Block& shared);

// Adds DeepSeek's `n_shared_experts` to `routed`, as one MLP.
Block with_shared_experts(const Config& config, const Moe& routed, bool bias = false);

// Uses `dense` in the first `first_k_dense_replace` layers. `read_sparse` is called
// only if there are more.
Block dense_then_sparse(const Config& config, const Block& dense,
                        const std::function<Block()>& read_sparse);

// Uses `sparse` where `mlp_layer_types` says so or, past the end of that list, `is_sparse` does.
Block by_mlp_layer_types(const Config& config, const Block& dense, const Block& sparse,
                         const std::function<bool(int layer)>& is_sparse);

// Uses `dense` in the layers that `mlp_only_layers` and `decoder_sparse_step` leave without
// experts, and `sparse` in the rest.
Block sparse_or_dense(const Config& config, Block sparse, Block dense);

}  // namespace plait::models
