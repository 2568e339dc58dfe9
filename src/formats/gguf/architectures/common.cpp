#include "formats/gguf/architectures/common.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/json.h"
#include "base/math.h"

namespace plait::formats::gguf {

void add_experts(Settings& file, Json& config) {
  config["num_experts"] = file.count("expert_count");
  config["num_experts_per_tok"] = file.count("expert_used_count");
}

void add_mrope_sections(Settings& file, Json& config) {
  const std::vector<float> sections = file.numbers("rope.dimension_sections");
  if (!sections.empty()) config["rope_scaling"]["mrope_section"] = sections;
}

void add_query_growth(Settings& file, Json& config, double beta) {
  Json& scaling = config["rope_scaling"];
  if (scaling.is_null()) scaling["rope_type"] = "default";
  scaling["llama_4_scaling_beta"] = beta;
  scaling["original_max_position_embeddings"] =
      file.number("rope.scaling.original_context_length", file.number("context_length"));
  file.require("attention.temperature_length", scaling["original_max_position_embeddings"]);
}

void add_granite_multipliers(Settings& file, Json& config) {
  const auto factor = [&](std::string_view key, double unset) {
    return file.number(key, 0) == 0 ? unset : file.number(key);
  };
  config["embedding_multiplier"] = factor("embedding_scale", 1);
  config["attention_multiplier"] =
      factor("attention.scale", 1 / std::sqrt(config["head_dim"].get<double>()));
  config["residual_multiplier"] = factor("residual_scale", 1);
  config["logits_scaling"] = factor("logit_scale", 1);
}

std::optional<double> turning_fraction(const std::vector<float>& divisors) {
  const auto still = std::ranges::find_if(divisors, [](float divisor) { return divisor != 1; });
  if (divisors.empty() ||
      !std::all_of(still, divisors.end(), [](float divisor) { return divisor > 1e20F; })) {
    return std::nullopt;
  }
  // The family multiplies this by the number of pairs and rounds down, hence the half.
  const auto turning = static_cast<double>(still - divisors.begin());
  return std::min((turning + 0.5) / static_cast<double>(divisors.size()), 1.0);
}

void add_layers_by_kv_heads(Settings& file, Json& config, std::string_view other) {
  for (const bool attends : file.layer_flags("attention.head_count_kv")) {
    config["layer_types"].push_back(attends ? "full_attention" : other);
  }
}

void undo_decay_rates(TensorEdits& tensors) {
  tensors.change_values("blk.#.ssm_a", [](float negated) {
    return static_cast<float>(math::log(std::max(std::numeric_limits<float>::min(), -negated)));
  });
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

RowMap from_interleaved(std::int64_t heads, const std::vector<std::int64_t>& shares) {
  const std::int64_t period = std::reduce(shares.begin(), shares.end());
  return [=](std::int64_t row) {
    std::int64_t first = 0;
    for (const std::int64_t share : shares) {
      if (row < heads * share) return row / share * period + first + row % share;
      row -= heads * share;
      first += share;
    }
    return row;
  };
}

}  // namespace plait::formats::gguf
