// The WordPiece and Unigram tokenizers of GGUF files, which encoders have. Errors are clauses.
#pragma once
#include <string>

#include "text/gguf_vocabulary.h"

namespace plait::text {

// llama.cpp's converter marks the start of a word, where WordPiece marks its continuation.
std::string word_piece_spelling(const std::string& token, bool is_control);

// The spec must have its vocabulary and its named tokens.
void make_word_piece(const GgufVocabulary& file, TokenizerSpec& spec);
void make_unigram(const GgufVocabulary& file, TokenizerSpec& spec);
void frame_for_encoder(const GgufVocabulary& file, TokenizerSpec& spec);

}  // namespace plait::text
