// Reads the tokenizer of a Hugging Face model folder.
#pragma once
#include <filesystem>
#include <optional>
#include <string>

#include "text/hf/known_keys.h"
#include "text/spec.h"

namespace plait::text::hf {

// AutoTokenizer treats a Llama tokenizer by its model's type, which is empty if there is no model.
// With no `model_type` at all, such a tokenizer keeps the steps that its files have.
TokenizerSpec read_tokenizer_folder(const std::filesystem::path& folder,
                                    UnknownKeys unknown = UnknownKeys::refused,
                                    const std::optional<std::string>& model_type = {});

}  // namespace plait::text::hf
