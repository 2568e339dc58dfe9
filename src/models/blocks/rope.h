// RoPE frequencies, with the scalings that stretch a model's context.
#pragma once
#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "formats/config.h"
#include "program/ops.h"

namespace plait::models {

inline constexpr std::string_view kFullLayer = "full_attention";
inline constexpr std::string_view kSlidingLayer = "sliding_attention";

struct Positions {
  program::Rope rope;
  int context;  // The config's context, unless the scaling reaches further.
};

// M-RoPE (Wang and others, 2024) deals a head's pairs to time, height and width, as many to each as
// `mrope_section` says. Text has one position on all three.
struct Mrope {
  std::array<int, program::Rope::kAxes> usual_sections;
  bool is_interleaved = false;  // The axes take turns. Otherwise each has a chunk.
};

// Where a family's config departs from Llama's.
struct RopeDialect {
  std::string_view theta_key = "rope_theta";
  // This key has the fraction of each head that rotates. It is empty if all of the head must.
  std::string_view fraction_key;
  bool takes_flat_scaling = true;    // It follows a scaling that is not given per layer type.
  bool yarn_means_longrope = false;  // The first Phi-3 configs used that name for it.
  bool ignores_fraction = false;     // The head size that it gives is only the part that rotates.
  std::string_view count_key;        // If not empty, this key has how many dimensions rotate.
  bool interleaved = false;          // A dimension pairs with its neighbour.
  std::optional<Mrope> mrope = {};
};

inline constexpr std::string_view kRotaryFraction = "partial_rotary_factor";

// Reads `rope_theta` and `rope_scaling`, or `rope_parameters`, which may have a section for each
// `layer_type`.
Positions read_rope(const formats::Config& config, std::string_view layer_type, int head_size,
                    int stated_context, const RopeDialect& dialect);

// The frequencies of a RoPE over this many dimensions, with no scaling.
std::vector<float> plain_frequencies(double theta, int dimensions);

// Returns what DeepSeek's YaRN multiplies all scores by, from `mscale_all_dim`.
float read_yarn_score_factor(const formats::Config& config);

// Reads `llama_4_scaling_beta`, by which Mistral's queries grow with each original context.
program::Rope::QueryGrowth read_query_growth(const formats::Config& config);

}  // namespace plait::models
