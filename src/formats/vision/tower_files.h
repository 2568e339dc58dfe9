// Finds a model's vision tower, whatever kind of files the model is in.
#pragma once
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "formats/checkpoint.h"
#include "formats/config.h"
#include "program/weight.h"

namespace plait::formats {

// A converted model's config.json has its TowerFiles::config under this key.
inline constexpr std::string_view kTowerSection = "plait_tower";

// GGUF and MLC have no processor files. Their TowerFiles::config has this section instead, for
// `image_mean`, `image_std`, and whatever else they state that config.json has no key for.
inline constexpr std::string_view kStatedSection = "plait_stated";

struct TowerFiles {
  // It has the keys of the multimodal model's config.json, such as model_type and vision_config.
  Config config;
  ModelFiles files;         // What it has found() are the tower's own files.
  std::string mmproj = {};  // The name of that file among `files`, if the tower is in one.
  // Downloads the weights if need be. The names are those of name_in_tower().
  std::function<Checkpoint()> open_tensors = {};

  // Downloads the processor's files, and gives their folder, if the model has any that count.
  std::optional<std::filesystem::path> find_processor_folder() const;
  // Whether the model was saved without its tower. It is false if only a download could tell.
  // Throws an Error if only some of the tower's modules are missing.
  bool lacks_weights(std::span<const program::Weight> weights) const;
};

struct MmprojChoice {
  std::string named;         // What --mmproj says, if anything.
  bool prefers_f32 = false;  // Otherwise, half floats come first.
};

// `text` is what read_model_config() gave. Downloads no weights. Throws an Error for a tower that
// is there but cannot be read, or that is another model's.
std::optional<TowerFiles> find_tower_files(const ModelFiles& files, const Config& text,
                                           const MmprojChoice& choice = {});

}  // namespace plait::formats
