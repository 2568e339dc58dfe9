// Qwen4: Qwen3.5's token mixers and MLPs, between several residual streams (hyper-connections).
// Each branch reads a gated mean of the streams, and adds its result to each with its own weight.
#include "models/blocks/delta_net.h"
#include "models/blocks/gated_attention.h"
#include "models/blocks/moe.h"
#include "models/families/llama.h"

namespace plait::models {
namespace {

constexpr std::string_view kDefaultsOfQwen4 = R"({
    "vocab_size": 248320, "hidden_size": 2048, "intermediate_size": 12288, "num_hidden_layers": 40,
    "num_attention_heads": 16, "num_key_value_heads": 2, "head_dim": 256,
    "max_position_embeddings": 32768, "num_experts_per_tok": 10, "moe_intermediate_size": 512,
    "norm_topk_prob": true})";

// The streams lie side by side in one value.
struct ResidualStreams {
  int count;
  int width;
  int rank;
  float epsilon;

  float share() const { return 1 / static_cast<float>(count); }

  // Repeats `x`, whose elements each last for `run` columns, over all the streams.
  ValueId spread(Builder& b, ValueId x, int run) const {
    std::vector<int> order;
    for (int column = 0; column < count * width; ++column)
      order.push_back(column / run % b.width(x));
    return b.gather(x, order);
  }

  ValueId normalized(Builder& b, ValueId x, const std::string& module) const {
    return b.affine(b.normalize(x, program::Norm::Kind::rms, width, epsilon),
                    program::Tensor{.name = module + ".hc_norm.weight", .addend = 1});
  }

  ValueId mean(Builder& b, ValueId normed, const std::string& module) const {
    ValueId h = linear(b, normed, rank, module + ".input_mix_weight_down", false);
    h = b.activate(b.scale(h, share()), program::Activation::silu);
    h = b.gate(normed, linear(b, h, count * width, module + ".input_mix_weight_up", false));
    ValueId sum = b.slice(h, 0, width);
    for (int stream = 1; stream < count; ++stream)
      sum = b.add(sum, b.slice(h, stream * width, width));
    return b.scale(sum, share());
  }

  ValueId around(Builder& b, ValueId x, const Block& branch, const Layer& layer,
                 const std::string& module) const {
    const ValueId normed = normalized(b, x, module);
    ValueId weights = b.linear(
        normed, count, {.name = module + ".block_inject_weight.weight", .stays_float = true});
    weights = b.scale(b.activate(b.scale(weights, share()), program::Activation::sigmoid), 2);
    const ValueId result = spread(b, branch(b, mean(b, normed, module), layer), 1);
    return b.add(b.multiply(result, spread(b, weights, width)), x);
  }
};

Architecture qwen4_with(const Config& config, const Block& mlp) {
  const RmsNorm norm = read_rms_norm(config, 1);
  const ResidualStreams streams{config.integer("hc_count", {2, 16}, 4),
                                config.integer("hidden_size", kHiddenRange),
                                config.integer("hc_lowrank", kHiddenRange, 320), norm.epsilon};
  const int period = config.integer("full_attention_interval", kLayersRange, 4);
  const std::vector<std::string_view> kinds = read_layer_kinds(
      config, "layer_types", {kFullLayer, "indexed_attention", kLinearLayer},
      [&](int layer) { return (layer + 1) % period != 0 ? kLinearLayer : kFullLayer; });
  DeltaNet delta_net = read_delta_net(config);
  const std::string gate = config.text("output_gate_type", "silu");
  if (gate != "silu" && gate != "sigmoid")
    config.unsupported("output_gate_type", "silu and sigmoid");
  if (gate == "sigmoid") delta_net.output_gate = program::Activation::sigmoid;
  const GatedAttention gated{read_attention_with_bias(config, {.fraction_key = kRotaryFraction}),
                             norm};

  const auto qwen4_layer = [=](Builder& b, ValueId x, const Layer& layer) {
    const Block mixer = kinds[layer.index] == kLinearLayer ? Block(delta_net) : Block(gated);
    x = streams.around(b, x, mixer, layer, layer / "attn_hyper_connection");
    return streams.around(b, x, mlp, layer, layer / "mlp_hyper_connection");
  };
  const auto merge = [=](Builder& b, ValueId x, const std::string& module) {
    return streams.mean(b, streams.normalized(b, x, module), module);
  };
  Architecture model = standard_decoder(config, gated.attention.max_context, merge, qwen4_layer,
                                        {.final_norm = "model.hyper_connection_mixer"});
  model.embed = [=, look_up = model.embed](Builder& b) { return streams.spread(b, look_up(b), 1); };
  run_without_indexer(model, config.integer("indexer_budget", kContextRange, 2048));
  return model;
}

}  // namespace

Architecture qwen4(const Config& stated) {
  const Config config = stated.with_defaults(kDefaultsOfQwen4);
  return qwen4_with(config, read_gated_mlp(config));
}

Architecture qwen4_moe(const Config& stated) {
  const Config config = stated.with_defaults(kDefaultsOfQwen4);
  if (!config.integers("ple_layer_ids", kLayersRange).empty()) {
    config.refuse(
        "ple_layer_ids",
        "names layers that look up hashed n-grams of tokens, which plait does not support");
  }
  const int shared_size = config.integer("shared_expert_intermediate_size", kFeedForwardRange, 512);
  return qwen4_with(config, with_shared_expert(read_qwen_moe(config, 512), shared_size));
}

}  // namespace plait::models
