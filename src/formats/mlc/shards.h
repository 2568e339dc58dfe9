// MLC's index, and the bare bytes that it describes.
#pragma once
#include "formats/checkpoint.h"

namespace plait::formats::mlc {

std::optional<std::filesystem::path> find_index(const ModelFiles& files);

// The tensors keep MLC's names. A stack of experts is one matrix of all their rows.
Checkpoint open_shards(const ModelFiles& files);

}  // namespace plait::formats::mlc
