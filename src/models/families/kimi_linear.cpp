// Kimi Linear: DeepSeek V3's layer, in which three token mixers in four are Kimi Delta Attention
// (KDA). That is a gated DeltaNet with a decay for each key channel. The rest have latent attention
// without RoPE.
#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "models/blocks/convolution.h"
#include "models/blocks/latent_attention.h"
#include "models/blocks/moe.h"
#include "models/families/llama.h"

namespace plait::models {
namespace {

struct DeltaAttention {
  int heads;
  int head_size;
  Convolution convolution;
  program::Activation activation;
  RmsNorm norm;

  ValueId operator()(Builder& b, ValueId x, const Layer& layer) const {
    const std::string at = layer / "self_attn.";
    const int width = heads * head_size;
    const auto convolved = [&](const char* part) {
      const ValueId projected = linear(b, x, width, at + part + "_proj", false);
      return b.activate(convolution(b, projected, at + part + "_conv1d"), activation);
    };
    const ValueId query = convolved("q");
    const ValueId key = convolved("k");
    const ValueId value = convolved("v");
    // These matrices are small, and their quantization errors would build up in the state.
    const auto unquantized = [&](const char* module) {
      return program::Tensor{.name = at + module + ".weight", .stays_float = true};
    };
    const ValueId dt = b.linear(b.linear(x, head_size, unquantized("f_a_proj")), width,
                                unquantized("f_b_proj"), program::Tensor{at + "dt_bias"});
    const ValueId beta = b.linear(x, heads, unquantized("b_proj"));
    const ValueId gate =
        linear(b, linear(b, x, head_size, at + "g_a_proj", false), width, at + "g_b_proj", false);

    const ValueId h = b.delta_rule(query, key, value, dt, beta, {at + "A_log"},
                                   {heads, heads, head_size, head_size});
    return linear(b, b.gate(norm.per_head(b, h, head_size, at + "o_norm"), gate), b.width(x),
                  at + "o_proj", false);
  }
};

// Published configs keep the sizes in a section, which overrides the plain keys.
DeltaAttention read_delta_attention(const Config& config, const std::optional<Config>& section) {
  const auto size = [&](const char* key, const char* in_section, Config::Range range, int usual) {
    const int plain = config.integer(key, range, usual);
    return section ? section->integer(in_section, range, plain) : plain;
  };
  return {size("linear_num_heads", "num_heads", kHeadsRange, 32),
          size("linear_head_dim", "head_dim", kStateSizeRange, 128),
          {size("linear_conv_kernel_dim", "short_conv_kernel_size", kTapsRange, 4)},
          read_activation(config, "hidden_act", "silu"),
          read_rms_norm(config)};
}

// The section's lists count layers from 1.
std::vector<bool> read_delta_layers(const Config& config, const std::optional<Config>& section) {
  const auto listed = [&](const char* key) {
    return section ? section->integers(key, kLayersRange) : std::vector<int>();
  };
  const std::vector<int> full = listed("full_attn_layers");
  const std::vector<int> delta = listed("kda_layers");
  return read_layer_types(config, kLinearLayer, [&](int layer) {
    if (full.empty() && delta.empty()) return layer == 0 || layer % 4 != 0;
    if (std::ranges::count(delta, layer + 1) > 0) return true;
    if (std::ranges::count(full, layer + 1) > 0) return false;
    section->refuse("kda_layers",
                    fmt::format("lacks layer {}, as does full_attn_layers", layer + 1));
  });
}

// Adds DeepSeek's names for the settings that Kimi calls otherwise.
Config with_deepseek_names(const Config& config) {
  const auto count = [&](const char* own, const char* theirs, Config::Range range, int usual) {
    return config.integer(config.either(theirs, own), range, usual);
  };
  return config.with_values(fmt::format(
      R"({{"max_position_embeddings": {}, "num_experts_per_tok": {}, "n_group": {},
           "n_shared_experts": {}, "norm_topk_prob": {}}})",
      count("model_max_length", "max_position_embeddings", kContextRange, 1 << 20),
      count("num_experts_per_token", "num_experts_per_tok", kExpertsRange, 8),
      count("num_expert_group", "n_group", kExpertsRange, 1),
      count("num_shared_experts", "n_shared_experts", {0, kExpertsRange.max}, 1),
      config.flag(config.either("norm_topk_prob", "moe_renormalize"), true)));
}

}  // namespace

Architecture kimi_linear(const Config& stated) {
  const Config config = with_deepseek_names(stated).with_defaults(R"({
      "vocab_size": 163840, "hidden_size": 2304, "intermediate_size": 9216, "rms_norm_eps": 1e-5,
      "moe_intermediate_size": 1024, "num_hidden_layers": 27, "num_attention_heads": 32,
      "routed_scaling_factor": 2.446, "topk_group": 1, "kv_lora_rank": 512, "qk_rope_head_dim": 64,
      "qk_nope_head_dim": 128, "v_head_dim": 128})");
  // transformers ignores these keys, but the authors' own code follows them.
  if (!config.flag("mla_use_nope", true)) config.unsupported("mla_use_nope", "true");
  if (config.text("moe_router_activation_func", "sigmoid") != "sigmoid") {
    config.unsupported("moe_router_activation_func", "sigmoid");
  }
  config.ignore("use_grouped_topk");

  const std::optional<Config> section = config.section("linear_attn_config");
  const std::vector<bool> is_delta = read_delta_layers(config, section);
  const DeltaAttention delta = read_delta_attention(config, section);
  const LatentAttention latent = read_latent_attention(config);
  const auto mixer = [=](Builder& b, ValueId x, const Layer& layer) {
    return is_delta[layer.index] ? delta(b, x, layer) : latent(b, x, layer);
  };

  const GatedMlp dense = read_gated_mlp(config);
  const Block sparse = with_shared_experts(config, read_sigmoid_moe(config, dense.activation));
  const int first_sparse = config.integer("first_k_dense_replace", {0, kLayersRange.max}, 1);
  const auto kinds =
      read_layer_kinds(config, "mlp_layer_types", {"dense", "sparse"},
                       [&](int layer) { return layer < first_sparse ? "dense" : "sparse"; });
  const auto mlp = [=](Builder& b, ValueId x, const Layer& layer) {
    return kinds[layer.index] == "dense" ? dense(b, x, layer) : sparse(b, x, layer);
  };
  return standard_decoder(config, latent.max_context, delta.norm,
                          llama_layer(delta.norm, mixer, mlp));
}

}  // namespace plait::models
