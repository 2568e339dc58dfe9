// Turns a multimodal model's config into its tower.
#pragma once
#include <optional>

#include "formats/config.h"
#include "models/model.h"
#include "models/vision/image_tokens.h"
#include "models/vision/tower.h"

namespace plait::models {

struct Multimodal {
  formats::Config config;  // formats::TowerFiles has it.
  formats::Config text;    // These two are the text model's.
  Hyperparameters hparams;
};

struct Vision {
  Tower tower;  // Its programs are not compiled yet, and their weights are f32.
  // The processor that suits it, and that stands wherever the processor's files are silent.
  image::Family processor;
  ImageTokens tokens;
};

// Needs no weights. Gives nothing for a kind of tower that plait does not have, and throws an Error
// for a setting that is not supported.
std::optional<Vision> record_vision(const Multimodal& model);

// The processor of a model that has no files for one, as its formats::kStatedSection has it.
image::Processor stated_processor(const Multimodal& model, const image::Family& family);

// Throws an Error unless the tower makes as many rows as the processor has placeholder tokens.
void check_processor_suits(const Tower& tower, const image::Processor& processor);

}  // namespace plait::models
