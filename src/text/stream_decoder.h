// The incremental detokenizer. It turns tokens into text as they are generated, in whole
// characters.
#pragma once
#include <span>
#include <string>
#include <string_view>

#include "base/types.h"
#include "text/tokenizer.h"

namespace plait::text {

// Each sample has one. The deltas that it returns are valid UTF-8 and last until its next call.
class StreamDecoder {
 public:
  // SentencePiece-style models drop the space that begins a text. To continue a text and keep that
  // space, pass the text's tokens as `after`; for a new one, such as a chat reply, pass none.
  // The tokenizer must outlive the decoder.
  explicit StreamDecoder(const Tokenizer& tokenizer, std::span<const TokenId> after = {},
                         bool skip_special_tokens = true);

  // Returns the characters that this token completes. Ids that have no token add nothing.
  std::string_view push(TokenId id);
  std::string_view push_shown(TokenId id);  // Decodes the token even if it is special.

  void keep_leading_space() { at_start_ = false; }

  // Returns U+FFFD if the text ended in the middle of a character, else nothing.
  std::string_view finish();

 private:
  std::string_view visible_bytes(TokenId id) const;
  std::string_view add(TokenId id, std::string_view bytes);

  const Tokenizer* tokenizer_;
  bool skip_special_tokens_;
  bool at_start_;
  std::string unfinished_;  // It holds the first bytes of a character.
  std::string delta_;
};

}  // namespace plait::text
