// Reads the tokenizer of a Hugging Face model folder.
#pragma once
#include <filesystem>

#include "text/hf/known_keys.h"
#include "text/spec.h"

namespace plait::text::hf {

TokenizerSpec read_tokenizer_folder(const std::filesystem::path& folder,
                                    UnknownKeys unknown = UnknownKeys::refused);

}  // namespace plait::text::hf
