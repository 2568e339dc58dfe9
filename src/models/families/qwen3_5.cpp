// Qwen3.5: a pre-norm layer whose token mixer is a gated DeltaNet three times in four. The rest
// have attention with QK-norm, partial RoPE and an output gate. Norms multiply by 1 + weight. Its
// RoPE is M-RoPE. Qwen3-Next is its mixture, with plain RoPE, and with the DeltaNet's weights in
// another layout.
#include <algorithm>

#include "models/blocks/delta_net.h"
#include "models/blocks/gated_attention.h"
#include "models/blocks/moe.h"
#include "models/families/llama.h"

namespace plait::models {
namespace {

constexpr std::string_view kDefaultsOfQwen35 = R"({
    "vocab_size": 248320, "intermediate_size": 12288, "num_attention_heads": 16, "head_dim": 256,
    "max_position_embeddings": 32768, "partial_rotary_factor": 0.25})";

constexpr RopeDialect kQwen35Rope = {.fraction_key = kRotaryFraction,
                                     .mrope = Mrope{{11, 11, 10}, true}};

std::vector<bool> read_recurrent_layers(const Config& config) {
  const int period = config.integer("full_attention_interval", kLayersRange, 4);
  return read_layer_types(config, kLinearLayer,
                          [&](int layer) { return (layer + 1) % period != 0; });
}

Architecture qwen3_5_with(const Config& config, const Block& mlp,
                          const RopeDialect& rope = kQwen35Rope, bool is_interleaved = false) {
  const RmsNorm norm = read_rms_norm(config, 1);
  const std::vector<bool> is_recurrent = read_recurrent_layers(config);
  DeltaNet delta_net = read_delta_net(config);
  delta_net.is_interleaved = is_interleaved;
  const GatedAttention gated{read_attention_with_bias(config, rope), norm};
  const auto mixer = [=](Builder& b, ValueId x, const Layer& layer) {
    return is_recurrent[layer.index] ? delta_net(b, x, layer) : gated(b, x, layer);
  };
  Architecture model =
      standard_decoder(config, gated.attention.max_context, norm, llama_layer(norm, mixer, mlp));
  model.mtp = MtpLayer{norm, llama_layer(norm, gated, mlp)};
  return model;
}

}  // namespace

Architecture qwen3_5(const Config& stated) {
  const Config config = stated.with_defaults(kDefaultsOfQwen35).with_defaults(R"({
      "hidden_size": 4096, "num_hidden_layers": 32, "num_key_value_heads": 4})");
  return qwen3_5_with(config, read_gated_mlp(config));
}

Architecture qwen3_5_moe(const Config& stated) {
  const Config config = stated.with_defaults(kDefaultsOfQwen35).with_defaults(R"({
      "hidden_size": 2048, "num_hidden_layers": 40, "num_key_value_heads": 2,
      "num_experts_per_tok": 8, "moe_intermediate_size": 512})");
  const Moe routed =
      read_moe(config, 256, "moe_intermediate_size", read_activation(config, "hidden_act", "silu"));
  const int shared_size = config.integer("shared_expert_intermediate_size", kFeedForwardRange, 512);
  return qwen3_5_with(config, with_shared_expert(routed, shared_size));
}

Architecture qwen3_next(const Config& stated) {
  const Config config = stated
                            .with_defaults(R"({
      "vocab_size": 151936, "hidden_size": 2048, "intermediate_size": 5632, "norm_topk_prob": true,
      "num_hidden_layers": 48, "num_key_value_heads": 2, "num_experts_per_tok": 10,
      "moe_intermediate_size": 512})")
                            .with_defaults(kDefaultsOfQwen35);
  const int shared_size = config.integer("shared_expert_intermediate_size", kFeedForwardRange, 512);
  const Block sparse = with_shared_expert(read_qwen_moe(config, 512), shared_size);
  return qwen3_5_with(config, sparse_or_dense(config, sparse, read_gated_mlp(config)),
                      {.fraction_key = kRotaryFraction},
                      !config.flag("linear_split_projections", false));  // GGUF files set this.
}

}  // namespace plait::models
