#include "models/mixture.h"

#include <fmt/core.h>

namespace plait::models {
namespace {

using RoutingWeights = program::Experts::RoutingWeights;

constexpr Config::Range kExpertsRange{1, 1024};

// transformers takes either name.
int read_expert_count(const Config& config, int usual) {
  const int count = config.integer("num_experts", kExpertsRange, usual);
  const int local = config.integer("num_local_experts", kExpertsRange, count);
  if (config.has("num_experts") && local != count) {
    config.refuse("num_local_experts", fmt::format("is {}, but num_experts is {}", local, count));
  }
  return local;
}

// It stays in floats, because a small error in a score can change which experts run.
ValueId score(Builder& b, ValueId x, int experts, const std::string& name, bool bias) {
  return b.linear(x, experts, {.name = name + ".weight", .stays_float = true},
                  bias ? std::optional(program::Tensor{name + ".bias"}) : std::nullopt);
}

Builder::ExpertTensors tensors_of(const Mixture& mixture, const std::string& at) {
  const auto projection = [&](const char* name) {
    Builder::ProjectionTensors tensors{{at + name + ".weight", mixture.transposed}};
    if (mixture.bias) tensors.bias = program::Tensor{at + name + ".bias"};
    return tensors;
  };
  return {projection("gate_proj"), projection("up_proj"), projection("down_proj")};
}

}  // namespace

Mixture read_mixture(const Config& config, int usual_experts, std::string_view size_key) {
  const int experts = read_expert_count(config, usual_experts);
  return {.experts = experts,
          .inner_size = config.integer(size_key, kFeedForwardRange),
          .rule = {.top_k = config.integer("num_experts_per_tok", {1, 1.0 * experts}),
                   .routing_weights = RoutingWeights::softmax_of_top_k,
                   .activation = read_activation(config, "hidden_act", "silu")}};
}

Mixture read_qwen_mixture(const Config& config, int usual_experts) {
  Mixture mixture = read_mixture(config, usual_experts, "moe_intermediate_size");
  if (!config.flag("norm_topk_prob", false))
    mixture.rule.routing_weights = RoutingWeights::softmax_of_all;
  mixture.dense_layers = config.integers("mlp_only_layers", {0, kLayersRange.max});
  const int step = config.integer("decoder_sparse_step", kLayersRange, 1);
  const int layers = config.integer("num_hidden_layers", kLayersRange);
  for (int layer = 0; layer < layers; ++layer) {
    if ((layer + 1) % step != 0) mixture.dense_layers.push_back(layer);
  }
  return mixture;
}

ValueId mix_experts(Builder& b, ValueId x, const Mixture& mixture, const std::string& at) {
  std::vector<Builder::ExpertTensors> experts;
  experts.reserve(mixture.experts);
  for (int expert = 0; expert < mixture.experts; ++expert) {
    experts.push_back(tensors_of(mixture, fmt::format("{}experts.{}.", at, expert)));
  }
  const ValueId scores = score(b, x, mixture.experts, at + mixture.router, mixture.bias);
  const ValueId routed = b.experts(x, scores, mixture.inner_size, experts, mixture.rule);
  if (mixture.shared_size == 0) return routed;

  // The shared expert is a mixture of one.
  const ValueId shared =
      b.experts(x, score(b, x, 1, at + "shared_expert_gate", false), mixture.shared_size,
                {tensors_of(mixture, at + "shared_expert.")},
                {1, RoutingWeights::sigmoid, mixture.rule.activation});
  return b.add(routed, shared);
}

}  // namespace plait::models
