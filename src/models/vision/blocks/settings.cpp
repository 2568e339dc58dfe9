#include "models/vision/blocks/settings.h"

#include <climits>

#include "formats/vision/tower_files.h"

namespace plait::models {

Config section_or_empty(const Config& config, std::string_view key) {
  const std::optional<Config> found = config.section(key);
  if (found) return *found;
  return *config.with_values(R"({"section": {"": null}})").section("section");
}

Config vision_config(const Multimodal& model) {
  Config config = section_or_empty(model.config, "vision_config");
  for (const char* key : {"num_channels", "in_channels", "in_chans"}) {
    if (config.integer(key, {0, INT_MAX}, image::kChannels) != image::kChannels) {
      config.unsupported(key, "3");
    }
  }
  return config;
}

Config stated_settings(const Multimodal& model) {
  return section_or_empty(model.config, formats::kStatedSection);
}

TokenId read_placeholder(const Multimodal& model) {
  const Config& config = model.config;
  const int id =
      config.integer(config.either("image_token_id", "image_token_index"), {INT_MIN, INT_MAX}, 0);
  return id >= 0 && id < model.hparams.vocabulary ? id : 0;
}

program::Activation read_tower_activation(const Config& config, std::string_view key,
                                          std::string_view fallback) {
  if (config.text(key, fallback) == "quick_gelu") return program::Activation::quick_gelu;
  return read_activation(config, key, fallback);
}

}  // namespace plait::models
