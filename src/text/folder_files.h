// The files of a model's folder, which may come from anyone. Every failure is an Error.
#pragma once
#include <filesystem>
#include <string>

#include "base/json_fwd.h"

namespace plait::text {

bool is_present(const std::filesystem::path& path);  // A broken link counts, and fails when read.

// These refuse a file that is far larger than any real one, or is a device or a pipe.
std::string read_model_bytes(const std::filesystem::path& path);
std::string read_model_text(const std::filesystem::path& path);  // Decodes as read_text_file().
Json read_model_json(const std::filesystem::path& path);

}  // namespace plait::text
