// Where a model's weights come from: its checkpoint, its converted file, or a copy that was kept.
#pragma once
#include <memory>

#include "engine/device/device.h"
#include "engine/load/model_spec.h"

namespace plait::engine {

// Checks a converted model's small files. Then gives its program the formats that are stored, and
// returns their name, unless others are asked for.
std::string follow_manifest(const formats::ModelFiles& files, std::optional<Quantization> asked,
                            program::Program& program);

// These three download the weights if need be.
std::shared_ptr<const program::WeightSource> open_weights(const ModelSpec& model);

// Shows progress as it loads. The model must need no calibration.
std::shared_ptr<const backend::Weights> load_weights(const ModelSpec& model,
                                                     backend::Backend& backend);

// Calibrated weights are always kept on disk, if the cache has room for them. With `always`, so are
// those of any model from the hub that has no adapter.
enum class Keep { calibrated, always };
using Lender = std::shared_ptr<const backend::Weights>;  // It has the weights that are borrowed.
std::shared_ptr<const backend::Weights> load_and_keep_weights(const ModelSpec& model,
                                                              Device& device, Keep keep,
                                                              const Lender& lender = nullptr);

}  // namespace plait::engine
