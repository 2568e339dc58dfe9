// What the tokenizers of the encoders have in common, whichever kind of file they came from.
#pragma once
#include <string>
#include <string_view>
#include <vector>

#include "text/spec.h"

namespace plait::text {

inline constexpr std::string_view kSpaceSymbol = "▁";

// Replaces the steps with XLM-RoBERTa's. Of the normalizer, only a character map stays.
void use_xlm_roberta_steps(bool adds_prefix, TokenizerSpec& spec);

enum class Framing {
  bert,     // [CLS] A [SEP] B [SEP], in which B and its [SEP] have the token type 1.
  roberta,  // <s> A </s> </s> B </s>
};

// Puts the two tokens around a text, and around a pair.
void frame_texts(Framing framing, const std::string& cls, const std::string& sep,
                 TokenizerSpec& spec);
// Does the same with the tokens of the roles cls_token and sep_token. Its Error is a clause.
void frame_with_named_tokens(Framing framing, TokenizerSpec& spec);

}  // namespace plait::text
