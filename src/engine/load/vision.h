// The vision tower of a served model, and its image processor.
#pragma once
#include <memory>
#include <string>

#include "engine/device/device.h"
#include "engine/load/model_spec.h"
#include "image/processor.h"
#include "models/vision/image_tokens.h"
#include "models/vision/tower.h"

namespace plait::engine {

struct VisionSpec {
  models::Tower tower;  // Its programs are compiled, with their weights' formats set.
  image::Processor processor;
  models::ImageTokens tokens;  // The served model's program is recorded to follow them.
  std::string format_name;     // Such as "q8".
  std::function<formats::Checkpoint()> open_tensors;  // Downloads the weights if need be.
};

// Gives the source of all of the tower's weights, and downloads them if need be. A model from the
// hub gets a kept copy, which is made on the device's threads. `model.vision` must be set.
std::shared_ptr<const program::WeightSource> open_tower_weights(const ModelSpec& model,
                                                                Device& device);

}  // namespace plait::engine
