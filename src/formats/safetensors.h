// Reads safetensors files.
#pragma once
#include <filesystem>

#include "formats/checkpoint.h"

namespace plait::formats {

// Reads only the header, and checks it against the file's size.
Checkpoint open_safetensors(const std::filesystem::path& path);

}  // namespace plait::formats
