// Reads the parts of BERT's tokenizer. Errors are clauses, for the caller to put after a file's
// name.
#pragma once
#include "base/json_fwd.h"
#include "text/encoder_steps.h"
#include "text/spec.h"

namespace plait::text::hf {

// These three read parts of tokenizer.json.
step::NormalizeBert read_bert_normalizer(const Json& settings);
WordPieceSpec read_word_piece_model(const Json& model, const Vocabulary& vocabulary);
Decoding read_word_piece_decoder(const Json& settings);

// These two add what transformers' BertTokenizer builds from tokenizer_config.json and from the
// named tokens.
void add_bert_steps(const Json& config, TokenizerSpec& spec);
void add_bert_tokens(Framing framing, TokenizerSpec& spec);

}  // namespace plait::text::hf
