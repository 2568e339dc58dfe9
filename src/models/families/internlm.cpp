// InternLM is Llama with its own keys. InternLM2 has its own names too, and stacked projections.
#include <fmt/core.h>

#include "models/families/llama.h"

namespace plait::models {

Architecture internlm(const Config& stated) {
  Config config = stated;
  if (const std::optional<Config> rotary = stated.section("rotary")) {
    // Its dynamic type changes nothing within the context.
    const std::string type = rotary->text("type", "dynamic");
    if (type != "dynamic" && type != "origin") rotary->unsupported("type", "dynamic and origin");
    rotary->ignore("scaling_factor");
    config = stated.with_values(
        fmt::format(R"({{"rope_theta": {}}})", rotary->number("base", {2, 1e15}, 10000)));
  }
  Attention attention = read_attention(config);
  attention.qkv_bias = attention.output_bias = config.flag("bias", true);
  return llama_like(config, attention, read_gated_mlp(config));
}

Architecture internlm2(const Config& config) {
  const RmsNorm norm = read_rms_norm(config);
  Attention attention = read_attention(config);
  attention.qkv_bias = attention.output_bias = config.flag("bias", true);
  attention.module = "attention";
  attention.stacked_name = "wqkv";
  attention.is_stacked_by_head = true;
  attention.output_name = "wo";
  GatedMlp mlp = read_gated_mlp(config);
  mlp.module = "feed_forward";
  mlp.names = {"w1", "w3", "w2"};
  return standard_decoder(config, attention.max_context, norm,
                          llama_layer(norm, attention, mlp, {"attention_norm", "ffn_norm"}),
                          {.embedding = "model.tok_embeddings", .lm_head = "output"});
}

}  // namespace plait::models
