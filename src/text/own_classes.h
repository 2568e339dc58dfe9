// What the tokenizer classes that come with some models do, and their files do not say.
#pragma once
#include <cstdint>
#include <map>

#include "text/spec.h"

namespace plait::text {

// These add the special tokens that follow the file's.
void finish_qwen_tokenizer(TokenizerSpec& spec);
void finish_chatglm_tokenizer(TokenizerSpec& spec);  // A GGUF file has them already.
void finish_glm4_tokenizer(TokenizerSpec& spec);

// InternLM2's `added` tokens take the ids of unused pieces.
void respell_pieces(const std::map<std::int64_t, AddedToken>& added, TokenizerSpec& spec);

}  // namespace plait::text
