// An mmproj file, as the config and the tensors that transformers would have saved for its tower.
#pragma once
#include "formats/checkpoint.h"
#include "formats/gguf/header.h"

namespace plait::formats::gguf {

// Gives TowerFiles::config. `model` is the text model's first part, and `text` its config. Throws
// an Error if the tower is not supported, or cannot be that model's.
Config make_tower_config(const Header& mmproj, const Header& model, const Config& text);

// Reads no weights. Throws an Error for a tensor or a type that is not supported.
Checkpoint make_tower_checkpoint(const Header& mmproj);

}  // namespace plait::formats::gguf
