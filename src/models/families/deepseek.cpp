// DeepSeek's mixtures, and those that share their layer: Kimi K2, GLM-4.7-Flash, GLM-5 and Mistral
// Small 4. It is Llama's with, after some dense layers, routed and shared experts. From V2 on, it
// has latent attention.
#include "models/blocks/latent_attention.h"
#include "models/blocks/moe.h"
#include "models/families/llama.h"

namespace plait::models {
namespace {

using RoutingWeights = program::Experts::RoutingWeights;

constexpr std::string_view kLatentSizes = R"({
    "q_lora_rank": 1536, "kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64,
    "v_head_dim": 128, "n_shared_experts": 1})";

Architecture latent_decoder(const Config& config, const LatentAttention& attention,
                            const Block& mlp) {
  const RmsNorm norm = read_rms_norm(config);
  Architecture model =
      standard_decoder(config, attention.max_context, norm, llama_layer(norm, attention, mlp));
  model.mtp = MtpLayer{norm, model.layer};
  return model;
}

LatentAttention read_v3_attention(const Config& config) {
  return read_latent_attention_with_rope(
      config, config.flag("rope_interleave", !config.is_null("rope_interleave")));
}

// transformers ignores these keys, but the authors' own code would route in another way.
void require_routing(const Config& config, std::string_view key, std::string_view value) {
  if (config.text(key, value) != value) config.unsupported(key, value);
}

Block read_v3_experts(const Config& config, const GatedMlp& dense, int default_experts) {
  require_routing(config, "scoring_func", "sigmoid");
  require_routing(config, "topk_method", "noaux_tc");
  return with_shared_experts(config, read_sigmoid_moe(config, dense.activation, default_experts));
}

// A group's score is the sum of its `best_experts`. With 0, there are no groups.
Moe read_softmax_moe(const Config& config, const GatedMlp& dense, int default_experts,
                     int best_experts) {
  require_routing(config, "scoring_func", "softmax");
  Moe moe = read_moe(config, default_experts, "moe_intermediate_size", dense.activation);
  moe.rule.routing_weights = RoutingWeights::softmax_of_all;
  moe.rule.scale = static_cast<float>(config.number("routed_scaling_factor", kMultiplierRange, 1));
  if (best_experts > 0) moe.rule.groups = read_expert_groups(config, moe, best_experts);
  return moe;
}

}  // namespace

Architecture deepseek(const Config& config) {
  const GatedMlp dense = read_gated_mlp(config);
  const Block mlp = dense_then_sparse(config, dense, [&] {
    Moe moe = read_softmax_moe(config, dense, 64, 0);
    if (config.flag("norm_topk_prob", false) && moe.rule.top_k > 1) {
      moe.rule.routing_weights = RoutingWeights::softmax_of_top_k;
    }
    return with_shared_experts(config, moe);
  });
  return llama_like(config, read_attention_with_bias(config), mlp);
}

Architecture deepseek_v2(const Config& stated) {
  const Config config =
      stated.with_defaults(R"({"n_shared_experts": 2, "moe_intermediate_size": 1407})")
          .with_defaults(kLatentSizes);
  const GatedMlp dense = read_gated_mlp_with_bias(config);
  const Block mlp = dense_then_sparse(config, dense, [&] {
    const std::string method = config.text("topk_method", "greedy");
    if (method != "greedy" && method != "group_limited_greedy") {
      config.unsupported("topk_method", "greedy and group_limited_greedy");
    }
    const Moe moe = read_softmax_moe(config, dense, 64, method == "greedy" ? 0 : 1);
    return with_shared_experts(config, moe, dense.bias);
  });
  return latent_decoder(config, read_latent_attention_with_rope(config, true), mlp);
}

Architecture deepseek_v3(const Config& stated) {
  const Config config = stated.with_defaults(kLatentSizes).with_defaults(R"({
      "max_position_embeddings": 4096, "first_k_dense_replace": 3, "moe_intermediate_size": 2048,
      "num_experts_per_tok": 8, "n_group": 8, "topk_group": 4, "routed_scaling_factor": 2.5})");
  const GatedMlp dense = read_gated_mlp(config);
  return latent_decoder(config, read_v3_attention(config), dense_then_sparse(config, dense, [&] {
                          return read_v3_experts(config, dense, 256);
                        }));
}

Architecture deepseek_v32(const Config& stated) {
  const Config config = stated.with_defaults(kLatentSizes).with_defaults(R"({
      "max_position_embeddings": 163840, "moe_intermediate_size": 2048, "num_experts_per_tok": 8,
      "n_group": 8, "topk_group": 4, "routed_scaling_factor": 2.5})");
  if (!config.flag("rope_interleave", true)) config.unsupported("rope_interleave", "true");
  const GatedMlp dense = read_gated_mlp(config);
  const int first = config.integer("first_k_dense_replace", {0, kLayersRange.max}, 3);
  const Block mlp = by_mlp_layer_types(config, dense, read_v3_experts(config, dense, 256),
                                       [=](int layer) { return layer >= first; });
  Architecture model = latent_decoder(config, read_latent_attention_with_rope(config, true), mlp);
  run_without_indexer(model, config.integer("index_topk", kContextRange, 2048));
  return model;
}

Architecture glm_moe_dsa(const Config& stated) {
  return deepseek_v32(stated.with_defaults(R"({
      "max_position_embeddings": 202752, "rms_norm_eps": 1e-5, "q_lora_rank": 2048,
      "qk_nope_head_dim": 192, "v_head_dim": 256, "n_group": 1, "topk_group": 1})"));
}

Architecture glm4_moe_lite(const Config& stated) {
  const Config config = stated
                            .with_defaults(R"({
      "max_position_embeddings": 202752, "rms_norm_eps": 1e-5, "q_lora_rank": 768,
      "qk_nope_head_dim": 192, "v_head_dim": 256, "moe_intermediate_size": 1536,
      "num_experts_per_tok": 4, "topk_group": 1, "routed_scaling_factor": 1.8})")
                            .with_defaults(kLatentSizes);
  const GatedMlp dense = read_gated_mlp(config);
  const Block mlp = by_mlp_layer_types(config, dense, read_v3_experts(config, dense, 64),
                                       [](int layer) { return layer > 0; });
  return latent_decoder(config, read_v3_attention(config), mlp);
}

Architecture mistral4(const Config& stated) {
  const Config config = stated
                            .with_defaults(R"({
      "max_position_embeddings": 1048576, "q_lora_rank": 1024, "kv_lora_rank": 256,
      "qk_nope_head_dim": 64, "moe_intermediate_size": 2048, "num_experts_per_tok": 4,
      "topk_group": 1,
      "rope_parameters": {"rope_type": "yarn", "rope_theta": 1e4, "factor": 128, "mscale": 1,
                          "mscale_all_dim": 1, "original_max_position_embeddings": 8192,
                          "llama_4_scaling_beta": 0.1}})")
                            .with_defaults(kLatentSizes);
  const GatedMlp dense = read_gated_mlp(config);
  const Block mlp = dense_then_sparse(config, dense, [&] {
    Moe moe = read_softmax_moe(config, dense, 128, 2);
    if (config.flag("norm_topk_prob", true)) {
      moe.rule.routing_weights = RoutingWeights::softmax_of_top_k;
    }
    return with_shared_experts(config, moe);
  });
  LatentAttention attention = read_v3_attention(config);
  attention.rope.query_growth = read_query_growth(config);
  return latent_decoder(config, attention, mlp);
}

}  // namespace plait::models
