#include "models/blocks/moe.h"

#include <fmt/core.h>

#include <algorithm>

#include "models/blocks/mlp.h"

namespace plait::models {
namespace {

using RoutingWeights = program::Experts::RoutingWeights;

// transformers takes any of these names.
int read_expert_count(const Config& config, int fallback) {
  const char* stated = nullptr;
  int count = fallback;
  for (const char* key : {"n_routed_experts", "num_experts", "num_local_experts"}) {
    const int own = config.integer(key, kExpertsRange, count);
    if (stated != nullptr && own != count) {
      config.refuse(key, fmt::format("is {}, but {} is {}", own, stated, count));
    }
    if (config.has(key)) stated = key;
    count = own;
  }
  return count;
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
  return {moe.is_gated ? std::optional(projection(".gate_proj")) : std::nullopt,
          projection(".up_proj"), projection(".down_proj")};
}

}  // namespace

ValueId Moe::score(Builder& b, ValueId x, const Layer& layer) const {
  return route(b, x, experts, layer / router, bias);
}

ValueId Moe::mix(Builder& b, ValueId x, ValueId scores, const Layer& layer) const {
  std::vector<Builder::ExpertTensors> tensors;
  tensors.reserve(experts);
  for (int expert = 0; expert < experts; ++expert) {
    tensors.push_back(expert_tensors(*this, layer / fmt::format("{}.{}", module, expert)));
  }
  Builder::RoutingTensors routing;
  if (!selection_bias.empty()) routing.selection_bias = program::Tensor{layer / selection_bias};
  if (!expert_scales.empty()) routing.expert_scales = program::Tensor{layer / expert_scales};
  return b.experts(x, scores, inner_size, tensors, rule, routing);
}

ValueId Moe::operator()(Builder& b, ValueId x, const Layer& layer) const {
  return mix(b, x, score(b, x, layer), layer);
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

program::Experts::Groups read_expert_groups(const Config& config, const Moe& moe,
                                            int best_experts) {
  const int count = config.integer("n_group", {1, 1.0 * moe.experts}, 1);
  const int chosen = config.integer("topk_group", {1, 1.0 * count}, count);
  if (chosen == count) return {};
  const int size = moe.experts / count;
  if (moe.experts % count != 0 || size < best_experts) {
    config.refuse("n_group",
                  fmt::format("is {}, but must divide {} experts into groups of at least {}", count,
                              moe.experts, best_experts));
  }
  if (chosen * size < moe.rule.top_k) {
    config.refuse("topk_group", fmt::format("is {}, which leaves {} experts to choose {} from",
                                            chosen, chosen * size, moe.rule.top_k));
  }
  return {count, chosen, best_experts};
}

Moe read_sigmoid_moe(const Config& config, program::Activation activation, int default_experts) {
  Moe moe = read_moe(config, default_experts, "moe_intermediate_size", activation);
  moe.rule.routing_weights = config.flag("norm_topk_prob", true) ? RoutingWeights::sigmoid_of_top_k
                                                                 : RoutingWeights::sigmoid;
  moe.rule.groups = read_expert_groups(config, moe, 2);
  moe.rule.scale = static_cast<float>(config.number("routed_scaling_factor", kMultiplierRange, 1));
  moe.selection_bias = "mlp.gate.e_score_correction_bias";
  return moe;
}

Block read_granite_moe(const Config& config, int shared_size) {
  const Moe routed =
      read_moe(config, 8, "intermediate_size", read_activation(config, "hidden_act", "silu"));
  if (shared_size == 0) return routed;
  return with_shared_mlp(routed, GatedMlp{.inner_size = shared_size,
                                          .activation = routed.rule.activation,
                                          .module = "shared_mlp"});
}

// The shared MLP comes last, so that the sum is fused into its last matmul.
Block with_shared_mlp(const Moe& routed, const Block& shared) {
  return [=](Builder& b, ValueId x, const Layer& layer) {
    const ValueId mixed = routed(b, x, layer);
    return b.add(shared(b, x, layer), mixed);
  };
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

Block with_shared_experts(const Config& config, const Moe& routed, bool bias) {
  const int count = config.integer("n_shared_experts", {0, kExpertsRange.max}, 0);
  if (count == 0) return routed;
  if (count * routed.inner_size > kFeedForwardRange.max) {
    config.refuse("n_shared_experts", fmt::format("is {}, which makes an MLP wider than {}", count,
                                                  kFeedForwardRange.max));
  }
  return with_shared_mlp(routed, GatedMlp{count * routed.inner_size, routed.rule.activation, bias,
                                          "mlp.shared_experts"});
}

Block dense_then_sparse(const Config& config, const Block& dense,
                        const std::function<Block()>& read_sparse) {
  const int first = config.integer("first_k_dense_replace", {0, kLayersRange.max}, 0);
  if (first >= config.integer("num_hidden_layers", kLayersRange)) return dense;
  return [=, sparse = read_sparse()](Builder& b, ValueId x, const Layer& layer) {
    return (layer.index < first ? dense : sparse)(b, x, layer);
  };
}

Block by_mlp_layer_types(const Config& config, const Block& dense, const Block& sparse,
                         const std::function<bool(int layer)>& is_sparse) {
  const std::vector<std::string> types = config.texts("mlp_layer_types");
  const int layers = config.integer("num_hidden_layers", kLayersRange);
  if (!types.empty() && std::ssize(types) < layers) {
    config.refuse("mlp_layer_types", fmt::format("lists {} layers, but num_hidden_layers is {}",
                                                 types.size(), layers));
  }
  return [=](Builder& b, ValueId x, const Layer& layer) {
    const bool is_listed = layer.index < std::ssize(types);  // An MTP head's layer is not.
    const bool has_experts = is_listed ? types[layer.index] == "sparse" : is_sparse(layer.index);
    return (has_experts ? sparse : dense)(b, x, layer);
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
