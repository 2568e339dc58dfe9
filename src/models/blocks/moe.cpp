#include "models/blocks/moe.h"

#include <fmt/core.h>

#include <algorithm>

namespace plait::models {
namespace {

using RoutingWeights = program::Experts::RoutingWeights;

constexpr Config::Range kExpertsRange{1, 1024};

// transformers takes either name.
int read_expert_count(const Config& config, int fallback) {
  const int count = config.integer("num_experts", kExpertsRange, fallback);
  const int local = config.integer("num_local_experts", kExpertsRange, count);
  if (config.has("num_experts") && local != count) {
    config.refuse("num_local_experts", fmt::format("is {}, but num_experts is {}", local, count));
  }
  return local;
}

// A router is never quantized, because a small error in a score can change which experts run.
ValueId route(Builder& b, ValueId x, int experts, const std::string& module, bool bias) {
  return b.linear(x, experts, {.name = module + ".weight", .stays_float = true},
                  bias ? std::optional(program::Tensor{module + ".bias"}) : std::nullopt);
}

Builder::ExpertTensors expert_tensors(const Moe& moe, const std::string& module) {
  const auto projection = [&](const char* name) {
    Builder::ProjectionTensors tensors{{module + name + ".weight", moe.transposed}};
    if (moe.bias) tensors.bias = program::Tensor{module + name + ".bias"};
    return tensors;
  };
  return {projection(".gate_proj"), projection(".up_proj"), projection(".down_proj")};
}

}  // namespace

ValueId Moe::operator()(Builder& b, ValueId x, const Layer& layer) const {
  std::vector<Builder::ExpertTensors> tensors;
  tensors.reserve(experts);
  for (int expert = 0; expert < experts; ++expert) {
    tensors.push_back(expert_tensors(*this, layer / fmt::format("mlp.experts.{}", expert)));
  }
  const ValueId scores = route(b, x, experts, layer / ("mlp." + router), bias);
  return b.experts(x, scores, inner_size, tensors, rule);
}

Moe read_moe(const Config& config, int default_experts, std::string_view size_key,
             program::Activation activation) {
  const int experts = read_expert_count(config, default_experts);
  return {.experts = experts,
          .inner_size = config.integer(size_key, kFeedForwardRange),
          .rule = {.top_k = config.integer("num_experts_per_tok", {1, 1.0 * experts}),
                   .routing_weights = RoutingWeights::softmax_of_top_k,
                   .activation = activation}};
}

Moe read_qwen_moe(const Config& config, int default_experts) {
  Moe moe = read_moe(config, default_experts, "moe_intermediate_size",
                     read_activation(config, "hidden_act", "silu"));
  if (!config.flag("norm_topk_prob", false)) {
    moe.rule.routing_weights = RoutingWeights::softmax_of_all;
  }
  return moe;
}

Block with_shared_expert(const Moe& routed, int inner_size) {
  return [=](Builder& b, ValueId x, const Layer& layer) {
    const ValueId mixed = routed(b, x, layer);
    // The shared expert is recorded as an MoE of one.
    const ValueId gate = route(b, x, 1, layer / "mlp.shared_expert_gate", false);
    return b.add(
        mixed, b.experts(x, gate, inner_size, {expert_tensors(routed, layer / "mlp.shared_expert")},
                         {1, RoutingWeights::sigmoid, routed.rule.activation}));
  };
}

Block sparse_or_dense(const Config& config, Block sparse, Block dense) {
  return [sparse = std::move(sparse), dense = std::move(dense),
          dense_layers = config.integers("mlp_only_layers", {0, kLayersRange.max}),
          step = config.integer("decoder_sparse_step", kLayersRange, 1)](Builder& b, ValueId x,
                                                                         const Layer& layer) {
    const bool is_dense =
        (layer.index + 1) % step != 0 || std::ranges::count(dense_layers, layer.index) > 0;
    return (is_dense ? dense : sparse)(b, x, layer);
  };
}

}  // namespace plait::models
