// Reads tokenizer.json, the format of the `tokenizers` package, in its versions 1.0 and 2.0.
#pragma once
#include <string>

#include "text/hf/known_keys.h"
#include "text/spec.h"

namespace plait::text::hf {

// Refuses, by name, any part that it cannot reproduce. Errors are clauses, for the caller to put
// after the file's name.
TokenizerSpec read_tokenizer_json(std::string text, UnknownKeys unknown);

}  // namespace plait::text::hf
