// Reads the parts of tokenizer.json that put special tokens around a text, or a pair of texts.
#pragma once
#include <string>

#include "base/json_fwd.h"
#include "text/spec.h"

namespace plait::text::hf {

// The spec must have its vocabulary and added tokens. Errors are clauses.
void add_post_processor(const std::string& type, const Json& settings, TokenizerSpec& spec);

}  // namespace plait::text::hf
