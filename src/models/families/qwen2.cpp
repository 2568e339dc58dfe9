// Qwen2: Llama with biases on queries, keys and values, and optional windows in its later layers.
// Qwen2-MoE has routed experts and a shared one, and its windows are in the earlier layers.
// Qwen2-VL and Qwen2.5-VL have Qwen2 with M-RoPE.
#include "models/blocks/moe.h"
#include "models/families/llama.h"

namespace plait::models {
namespace {

Architecture qwen2_with(const Config& config, const RopeDialect& rope) {
  Attention attention = read_attention(config, rope);
  attention.qkv_bias = true;
  attention.windows = read_later_windows(config);
  return llama_like(config, attention, read_gated_mlp(config));
}

}  // namespace

Architecture qwen2(const Config& stated) {
  return qwen2_with(
      stated.with_defaults(R"({"max_position_embeddings": 32768, "num_key_value_heads": 32})"), {});
}

Architecture qwen2_vl(const Config& stated) {
  const Config config = stated.with_defaults(R"({
      "vocab_size": 152064, "hidden_size": 8192, "intermediate_size": 29568, "rope_theta": 1e6,
      "num_hidden_layers": 80, "num_attention_heads": 64, "num_key_value_heads": 8,
      "max_position_embeddings": 32768, "max_window_layers": 80, "rms_norm_eps": 1e-5})");
  return qwen2_with(config, {.mrope = Mrope{{16, 24, 24}}});
}

Architecture qwen2_moe(const Config& stated) {
  const Config config = stated.with_defaults(R"({
      "max_position_embeddings": 32768, "num_key_value_heads": 16, "intermediate_size": 5632,
      "num_experts_per_tok": 4, "moe_intermediate_size": 1408})");
  const int shared_size =
      config.integer("shared_expert_intermediate_size", kFeedForwardRange, 5632);
  const Block moe = with_shared_expert(read_qwen_moe(config, 60), shared_size);
  Attention attention = read_attention(config);
  attention.qkv_bias = config.flag("qkv_bias", true);
  if (config.flag("use_sliding_window", false)) {
    const int end = config.integer("max_window_layers", {0, kLayersRange.max}, 28);
    attention.windows =
        read_windows(config, [&](int layer) { return layer % 2 == 0 && layer < end; });
  }
  return llama_like(config, attention, sparse_or_dense(config, moe, read_gated_mlp(config)));
}

}  // namespace plait::models
