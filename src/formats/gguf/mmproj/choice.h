// Finds the mmproj file that belongs to a GGUF model. docs/gguf.md gives the rules.
#pragma once
#include <optional>
#include <string>

#include "formats/config.h"

namespace plait::formats::gguf {

struct Mmproj {
  ModelFiles files;
  std::string file;  // Its name among them.
  Config config;     // make_tower_config() made it.
};

// Both download no weights. `text` is the model's config. The first gives nothing if no file is
// named as the model's own would be, and throws an Error if there are some, but none can be used.
std::optional<Mmproj> find_mmproj(const ModelFiles& model, const Config& text, bool prefers_f32);
// `name` is a path, a link to a file on the hub, or the name of a file beside the model.
Mmproj open_named_mmproj(const ModelFiles& model, const Config& text, const std::string& name);

}  // namespace plait::formats::gguf
