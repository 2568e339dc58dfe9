// Reads the bulk of a tokenizer, its vocabulary and merges, with a fast parser.
// Errors are clauses, for the caller to put after the file's name.
#pragma once
#include <string>
#include <string_view>

#include "text/spec.h"

namespace plait::text::hf {

// Returns the rest of the document, which is small, as JSON.
std::string read_tokenizer_json_vocabulary(std::string text, TokenizerSpec& spec);

void read_vocab_json(std::string text, BpeSpec& bpe);
void read_vocab_txt(std::string_view text, BpeSpec& bpe);  // Each line is a token.

// Call these two once the vocabulary has been read.
void read_merges_txt(std::string_view text, BpeSpec& bpe);
void add_merge_line(std::string_view line, BpeSpec& bpe);

}  // namespace plait::text::hf
