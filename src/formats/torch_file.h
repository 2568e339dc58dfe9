// Reads the dictionaries of tensors that torch.save() writes, without running any of their code.
#pragma once
#include <filesystem>

#include "formats/checkpoint.h"

namespace plait::formats {

// Reads only the index. Throws an Error if it names anything but tensors and dictionaries.
Checkpoint open_torch_file(const std::filesystem::path& path);

}  // namespace plait::formats
