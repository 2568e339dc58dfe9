// Granite: Llama with constant factors on its embeddings, scores, branches and logits. Its
// mixtures have experts in place of the MLP, or beside it. In most layers of Granite 4, Mamba-2
// takes the place of attention.
#include <fmt/core.h>

#include "models/blocks/mamba.h"
#include "models/blocks/moe.h"
#include "models/families/llama.h"

namespace plait::models {
namespace {

// `mixers` has a block for each layer that has no attention, and may be empty if there is none.
Architecture granite_with(const Config& config, Attention attention, const Block& mlp,
                          const std::vector<Block>& mixers = {}) {
  const auto multiplier = [&](std::string_view key) {
    return static_cast<float>(config.number(key, kMultiplierRange, 1));
  };
  const RmsNorm norm = read_rms_norm(config);
  attention.shape.scale = multiplier("attention_multiplier");
  const float branch_scale = multiplier("residual_multiplier");

  const auto granite_layer = [=](Builder& b, ValueId x, const Layer& layer) {
    ValueId h = norm(b, x, layer / "input_layernorm");
    const bool attends = mixers.empty() || !mixers[layer.index];
    h = attends ? attention(b, h, layer) : mixers[layer.index](b, h, layer);
    x = b.add(b.scale(h, branch_scale), x);

    h = mlp(b, norm(b, x, layer / "post_attention_layernorm"), layer);
    return b.add(b.scale(h, branch_scale), x);
  };
  Architecture model = standard_decoder(config, attention.max_context, norm, granite_layer);
  model.embedding_scale = multiplier("embedding_multiplier");
  model.logit_scale = 1 / multiplier("logits_scaling");
  return model;
}

Mamba2 read_granite_mamba(const Config& config) {
  const int heads = config.integer("mamba_n_heads", kHeadsRange, 128);
  const int inner =
      config.integer("mamba_expand", {1, 64}, 2) * config.integer("hidden_size", kHiddenRange);
  if (inner % heads != 0 || inner > heads * kStateSizeRange.max) {
    config.refuse("mamba_n_heads",
                  fmt::format("is {}, but must divide {} columns into heads of at most {}", heads,
                              inner, kStateSizeRange.max));
  }
  return {"mamba",
          {.key_heads = read_mamba_groups(config, "mamba_n_groups", heads),
           .value_heads = heads,
           .key_size = config.integer("mamba_d_state", kStateSizeRange, 256),
           .value_size = inner / heads},
          read_step_limits(config, "time_step_limit"),
          {.taps = config.integer("mamba_d_conv", kTapsRange, 4),
           .bias = config.flag("mamba_conv_bias", true)},
          read_activation(config, "hidden_act", "silu"),
          read_rms_norm(config).epsilon,
          config.flag("mamba_proj_bias", false)};
}

}  // namespace

Architecture granite(const Config& config) {
  return granite_with(config, read_attention_with_bias(config), read_gated_mlp_with_bias(config));
}

Architecture granite_moe(const Config& stated) {
  const Config config = stated.with_defaults(R"({"num_experts_per_tok": 2})");
  const bool may_share = config.text("model_type") == "granitemoeshared";
  const int shared_size =
      may_share ? config.integer("shared_intermediate_size", {0, kFeedForwardRange.max}, 0) : 0;
  return granite_with(config, read_attention_with_bias(config),
                      read_granite_moe(config, shared_size));
}

Architecture granite_hybrid(const Config& stated) {
  const Config config = stated.with_defaults(R"({"num_experts_per_tok": 2, "mamba_n_groups": 1})");
  for (const char* key : {"mamba_chunk_size", "mamba_d_head", "normalization_function"})
    config.ignore(key);
  const Mamba2 mamba = read_granite_mamba(config);
  std::vector<Block> mixers;
  for (const auto kind :
       read_layer_kinds(config, config.either("layers_block_type", "layer_types"),
                        {kFullLayer, kLinearLayer}, [](int) { return kLinearLayer; })) {
    mixers.push_back(kind == kLinearLayer ? Block(mamba) : Block());
  }
  const bool has_rope = config.text("position_embedding_type", "") == "rope";
  Attention attention = has_rope ? read_attention(config) : read_attention_without_rope(config);
  attention.qkv_bias = attention.output_bias = config.flag("attention_bias", false);

  const int shared_size = config.integer("shared_intermediate_size", kFeedForwardRange, 1024);
  const Block mlp = config.integer("num_local_experts", {0, kExpertsRange.max}, 8) > 0
                        ? read_granite_moe(config, shared_size)
                        : GatedMlp{shared_size, mamba.activation, false, "shared_mlp"};
  return granite_with(config, attention, mlp, mixers);
}

}  // namespace plait::models
