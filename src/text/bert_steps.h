// BERT's normalizer and pre-tokenizer, as the `tokenizers` package runs them.
#pragma once
#include <string>
#include <string_view>
#include <vector>

#include "text/spec.h"

namespace plait::text {

// Appends to `out`. The text must be valid UTF-8.
void normalize_bert(std::string_view text, step::NormalizeBert parts, std::string& out);

Pattern punctuation_pattern();  // Matches one character. ASCII's symbols count too.
void add_bert_pre_tokenizer(std::vector<Step>& steps);

}  // namespace plait::text
