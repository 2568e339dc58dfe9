// The vision tower of a served model, and its image processor.
#pragma once
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "engine/device/device.h"
#include "engine/load/model_spec.h"
#include "formats/vision/tower_files.h"
#include "image/processor.h"
#include "models/vision/image_tokens.h"
#include "models/vision/tower.h"

namespace plait::engine {

struct VisionSpec {
  bool has_two_way_runs() const {
    return tokens.both_ways != models::ImageTokens::BothWays::nowhere;
  }

  models::Tower tower;  // Its programs are compiled, with their weights' formats set.
  image::Processor processor;
  models::ImageTokens tokens;  // The served model's program is recorded to follow them.
  std::string format_name;     // Such as "q8".
  std::function<formats::Checkpoint()> open_tensors;  // Downloads the weights if need be.
  std::optional<formats::TowerFiles> files = {};
  bool on_cpu = false;  // It stays off the GPU. The memory plan sets this.
};

// Gives a served model its tower, or else the reason why it takes no images. `text` is its config
// as it was read. Only a fault with --mmproj is thrown, since the model still serves for text.
void attach_vision(const EngineConfig& config, const formats::Config& text, ModelSpec& model);

// Gives what models::record() needs to keep a model's program able to take images, or null.
const models::ImageTokens* image_tokens_of(const ModelSpec& model);

// Reads the tower's weights from the model's own files, which it downloads if need be.
std::shared_ptr<const program::WeightSource> read_tower_weights(const ModelSpec& model);

// Does the same, but gives a model from the hub a kept copy, which is made on the device's threads.
std::shared_ptr<const program::WeightSource> open_tower_weights(const ModelSpec& model,
                                                                Device& device);

}  // namespace plait::engine
