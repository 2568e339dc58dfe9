// Nemotron-H and Nemotron 3: each layer is one pre-norm branch, which is Mamba-2, attention without
// RoPE, an MLP or a mixture. MLPs and experts have no gate, and experts may work in a latent space.
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "models/blocks/mamba.h"
#include "models/blocks/moe.h"
#include "models/families/llama.h"

namespace plait::models {
namespace {

constexpr std::string_view kDefaultsOfNemotronH = R"({
    "vocab_size": 131072, "hidden_size": 4096, "num_attention_heads": 32, "num_key_value_heads": 8,
    "head_dim": 128, "max_position_embeddings": 4096, "intermediate_size": 21504, "n_groups": 8,
    "moe_intermediate_size": 7688, "num_experts_per_tok": 2})";

// These are for training or for transformers' kernels, or repeat other keys.
constexpr std::string_view kIdleKeysOfNemotronH[] = {"attention_head_dim",
                                                     "chunk_size",
                                                     "expand",
                                                     "mamba_chunk_size",
                                                     "mamba_dt_init_floor",
                                                     "mamba_dt_max",
                                                     "mamba_dt_min",
                                                     "mamba_expand",
                                                     "mamba_num_groups",
                                                     "mamba_proj_bias",
                                                     "mamba_state_dim",
                                                     "moe_shared_expert_overlap",
                                                     "n_shared_experts",
                                                     "norm_eps",
                                                     "num_logits_to_keep",
                                                     "num_query_groups",
                                                     "rescale_prenorm_residual",
                                                     "residual_in_fp32",
                                                     "time_step_floor",
                                                     "time_step_max",
                                                     "time_step_min",
                                                     "time_step_rank",
                                                     "use_mamba_kernels"};

// Returns a letter for each layer, as `hybrid_override_pattern` has them.
std::string read_pattern(const Config& config) {
  constexpr std::string_view kLetters = "M*-E";
  const std::vector<std::string_view> kinds = {kLinearLayer, kFullLayer, "mlp", "moe"};
  const std::string_view list = config.either("layer_types", "layers_block_type");
  const std::string_view key = config.has(list) ? list : "hybrid_override_pattern";
  std::string pattern = config.text("hybrid_override_pattern", "ME*-");
  if (const size_t layers = config.texts(list).size(); layers > 0) {
    pattern.clear();
    const Config counted =
        config.with_values(fmt::format(R"({{"num_hidden_layers": {}}})", layers));
    for (const std::string_view kind : read_layer_kinds(counted, list, kinds, nullptr)) {
      pattern += kLetters[std::ranges::find(kinds, kind) - kinds.begin()];
    }
  }
  if (pattern.find_first_not_of(kLetters) != pattern.npos) config.unsupported(key, "M, *, - and E");
  if (pattern.find_first_of("M*") == pattern.npos)
    config.refuse(key, "has no layer that mixes tokens");
  return pattern;
}

Mamba2 read_nemotron_mamba(const Config& config, float epsilon) {
  const int heads = config.integer("mamba_num_heads", kHeadsRange, 128);
  return {
      "mixer",
      {.key_heads = read_mamba_groups(config, config.either("mamba_n_groups", "n_groups"), heads),
       .value_heads = heads,
       .key_size = config.integer("ssm_state_size", kStateSizeRange, 128),
       .value_size = config.integer("mamba_head_dim", kStateSizeRange, 64)},
      read_step_limits(config, config.either("mamba_dt_limit", "time_step_limit")),
      {.taps = config.integer(config.either("mamba_d_conv", "conv_kernel"), kTapsRange, 4),
       .bias = config.flag(config.either("mamba_conv_bias", "use_conv_bias"), true)},
      read_activation(config, "mamba_hidden_act", "silu"),
      epsilon,
      config.flag("use_bias", false)};
}

Block read_nemotron_moe(const Config& config, PlainMlp shared) {
  Moe moe = read_sigmoid_moe(config, shared.activation, 8);
  moe.module = "mixer.experts";
  moe.router = "mixer.gate";
  moe.selection_bias = "mixer.gate.e_score_correction_bias";
  moe.is_gated = false;
  shared.module = "mixer.shared_experts";
  shared.inner_size =
      config.integer("moe_shared_expert_intermediate_size", kFeedForwardRange, 7688);
  const int latent_size = config.integer("moe_latent_size", kHiddenRange, 0);
  if (latent_size == 0) return with_shared_mlp(moe, shared);
  return [=](Builder& b, ValueId x, const Layer& layer) {
    const ValueId latent = linear(b, x, latent_size, layer / "mixer.fc1_latent_proj", shared.bias);
    ValueId h = moe.mix(b, latent, moe.score(b, x, layer), layer);
    h = linear(b, h, b.width(x), layer / "mixer.fc2_latent_proj", shared.bias);
    return b.add(shared(b, x, layer), h);
  };
}

}  // namespace

Architecture nemotron_h(const Config& stated) {
  for (const std::string_view key : kIdleKeysOfNemotronH) stated.ignore(key);
  const std::string pattern = read_pattern(stated);
  const Config config =
      stated.with_defaults(kDefaultsOfNemotronH)
          .with_values(fmt::format(R"({{"num_hidden_layers": {}}})", pattern.size()));
  const RmsNorm norm{static_cast<float>(config.number("layer_norm_epsilon", kEpsilonRange, 1e-5))};
  Attention attention = read_attention_without_rope(config);
  attention.module = "mixer";
  const PlainMlp mlp{config.integer("intermediate_size", kFeedForwardRange),
                     read_activation(config, "mlp_hidden_act", "relu2"),
                     config.flag("mlp_bias", false), "mixer"};
  const std::map<char, Block> branches = {{'M', read_nemotron_mamba(config, norm.epsilon)},
                                          {'*', attention},
                                          {'-', mlp},
                                          {'E', read_nemotron_moe(config, mlp)}};

  const auto nemotron_layer = [=](Builder& b, ValueId x, const Layer& layer) {
    return b.add(branches.at(pattern[layer.index])(b, norm(b, x, layer / "norm"), layer), x);
  };
  return standard_decoder(config, attention.max_context, norm, nemotron_layer,
                          {"backbone.embeddings", "backbone.layers.", "backbone.norm_f"});
}

}  // namespace plait::models
