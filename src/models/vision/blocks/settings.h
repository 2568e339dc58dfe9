// What every tower reads of its config.
#pragma once
#include "models/blocks/block.h"
#include "models/vision/vision.h"

namespace plait::models {

inline constexpr Config::Range kPatchRange{1, 128};
inline constexpr Config::Range kMergeRange{1, 32};

// Gives an empty config if there is no such section.
Config section_or_empty(const Config& config, std::string_view key);

Config vision_config(const Multimodal& model);
Config stated_settings(const Multimodal& model);  // See formats::kStatedSection.

// Reads `image_token_id`, or its older name. One outside the vocabulary counts as 0.
TokenId read_placeholder(const Multimodal& model);

// Also takes CLIP's quick_gelu.
program::Activation read_tower_activation(const Config& config, std::string_view key,
                                          std::string_view fallback);

}  // namespace plait::models
