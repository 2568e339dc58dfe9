// A model's tokenizer and chat template, from its folder or from within its GGUF file.
#pragma once
#include <optional>
#include <vector>

#include "formats/model_files.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace plait::engine {

text::Tokenizer load_tokenizer(const formats::ModelFiles& files);

std::optional<text::ChatTemplate> find_chat_template(const formats::ModelFiles& files,
                                                     const text::Tokenizer& tokenizer);

// Tokens that end a reply though the model's config may not list them.
std::vector<TokenId> implied_end_ids(const formats::ModelFiles& files,
                                     const text::Tokenizer& tokenizer);

}  // namespace plait::engine
