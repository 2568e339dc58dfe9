// RoPE frequencies, with the scalings that stretch a model's context.
#pragma once
#include <string_view>

#include "formats/config.h"
#include "program/ops.h"

namespace plait::models {

inline constexpr std::string_view kFullLayer = "full_attention";
inline constexpr std::string_view kSlidingLayer = "sliding_attention";

struct Positions {
  program::Rope rope;
  int context;  // The stated one, unless the scaling reaches further.
};

// Where a family's config departs from Llama's.
struct RopeDialect {
  std::string_view theta_key = "rope_theta";
  std::string_view share_key;        // Of each head that rotates. Empty if it must be the whole.
  bool takes_shared_scaling = true;  // One that is not given per layer type.
};

inline constexpr std::string_view kRotatedShare = "partial_rotary_factor";

// Reads `rope_theta` and `rope_scaling`, or `rope_parameters`, which may have a section for each
// `layer_type`.
Positions read_rope(const formats::Config& config, std::string_view layer_type, int head_size,
                    int stated_context, const RopeDialect& dialect);

}  // namespace plait::models
