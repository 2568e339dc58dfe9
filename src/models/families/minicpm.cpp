// MiniCPM: Granite, or its mixture, whose factors follow from other settings.
#include <fmt/core.h>

#include <cmath>

#include "models/blocks/moe.h"
#include "models/families/llama.h"

namespace plait::models {

Architecture minicpm(const Config& stated) {
  const auto setting = [&](std::string_view key) {
    return stated.number(key, kMultiplierRange, 1);
  };
  stated.ignore("mup_denominator");  // Its code divides by the root of the number of layers.
  const Attention sizes = read_attention(stated);
  const Config config =
      stated.with_defaults(R"({"tie_word_embeddings": true})")
          .with_values(fmt::format(
              R"({{"embedding_multiplier": {}, "attention_multiplier": {},
                   "residual_multiplier": {}, "logits_scaling": {}}})",
              setting("scale_emb"), sizes.shape.scale,
              setting("scale_depth") / std::sqrt(stated.integer("num_hidden_layers", kLayersRange)),
              sizes.hidden_size / setting("dim_model_base")));
  const bool has_experts = config.integer("num_experts", {0, kExpertsRange.max}, 0) > 0;
  return has_experts ? granite_moe(config) : granite(config);
}

}  // namespace plait::models
