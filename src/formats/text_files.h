// Whether a folder that need not have them, such as an adapter's, has a tokenizer or a chat
// template.
#pragma once
#include <filesystem>
#include <optional>

#include "formats/model_files.h"

namespace plait::formats {

bool has_tokenizer_files(const ModelFiles& files);

// The folder that holds the chat template, if there is one.
std::optional<std::filesystem::path> find_template_folder(const ModelFiles& files);

}  // namespace plait::formats
