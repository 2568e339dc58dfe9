// Builds a tokenizer from SentencePiece's own file, tokenizer.model.
#pragma once
#include <string_view>

#include "text/spec.h"

namespace plait::text {

// What tokenizer_config.json has to say about the space that SentencePiece puts before a text.
struct PrefixSpace {
  std::optional<bool> wanted;  // It overrides the file's own setting.
  bool after_added_tokens;     // Each segment between added tokens gets one too.
};

// It adds no BOS. Errors are clauses, for the caller to put after the file's name.
TokenizerSpec read_sentencepiece_model(std::string_view bytes, const PrefixSpace& prefix_space);

// Reads sentencepiece.bpe.model, which despite its name is a Unigram model, with XLM-RoBERTa's ids.
TokenizerSpec read_xlm_roberta_model(std::string_view bytes, bool adds_prefix);

}  // namespace plait::text
