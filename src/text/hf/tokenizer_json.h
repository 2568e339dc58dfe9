// Reads tokenizer.json, the format of the `tokenizers` package.
#pragma once
#include <string>

#include "text/spec.h"

namespace plait::text::hf {

// Refuses, by name, any part that it cannot reproduce. Errors are clauses, for the caller to put
// after the file's name.
TokenizerSpec read_tokenizer_json(std::string text);

}  // namespace plait::text::hf
