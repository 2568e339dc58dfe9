#include "formats/gguf/architectures/common.h"

#include "base/json.h"

namespace plait::formats::gguf {

void add_experts(Settings& file, Json& config) {
  config["num_experts"] = file.count("expert_count");
  config["num_experts_per_tok"] = file.count("expert_used_count");
}

void add_query_growth(Settings& file, Json& config, double beta) {
  Json& scaling = config["rope_scaling"];
  if (scaling.is_null()) scaling["rope_type"] = "default";
  scaling["llama_4_scaling_beta"] = beta;
  scaling["original_max_position_embeddings"] =
      file.number("rope.scaling.original_context_length", file.number("context_length"));
  file.require("attention.temperature_length", scaling["original_max_position_embeddings"]);
}

void add_mixed_windows(Settings& file, Json& config, double window, int usual_period) {
  constexpr std::string_view kPattern = "attention.sliding_window_pattern";
  const auto slides = file.is_list(kPattern) ? file.layer_flags(kPattern) : std::vector<bool>();
  const int period = slides.empty() ? file.count(kPattern, usual_period) : 1;
  for (int layer = 0, layers = file.layers(); layer < layers; ++layer) {
    const bool sliding = slides.empty() ? (layer + 1) % period != 0 : slides[layer];
    config["layer_types"].push_back(sliding && window != 0 ? "sliding_attention"
                                                           : "full_attention");
  }
  if (window != 0) config["sliding_window"] = window;
}

}  // namespace plait::formats::gguf
