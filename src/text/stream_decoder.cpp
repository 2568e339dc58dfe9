#include "text/stream_decoder.h"

#include <algorithm>

#include "base/utf8.h"

namespace plait::text {

StreamDecoder::StreamDecoder(const Tokenizer& tokenizer, std::span<const TokenId> after,
                             bool skip_special_tokens)
    : tokenizer_(&tokenizer),
      skip_special_tokens_(skip_special_tokens),
      at_start_(std::ranges::all_of(after, [&](TokenId id) { return visible_bytes(id).empty(); })) {
}

std::string_view StreamDecoder::visible_bytes(TokenId id) const {
  if (skip_special_tokens_ && tokenizer_->is_special(id)) return {};
  return tokenizer_->token_bytes(id);
}

std::string_view StreamDecoder::push(TokenId id) { return add(id, visible_bytes(id)); }

std::string_view StreamDecoder::push_shown(TokenId id) {
  return add(id, tokenizer_->token_bytes(id));
}

std::string_view StreamDecoder::add(TokenId id, std::string_view bytes) {
  if (at_start_ && !bytes.empty()) {
    at_start_ = false;
    unfinished_ = tokenizer_->opening_bytes(id);
  } else {
    unfinished_ += bytes;
  }

  delta_.clear();
  std::string_view rest = unfinished_;
  while (!rest.empty()) {
    const utf8::Character character = utf8::first_character(rest);
    if (character.status == utf8::Character::Status::truncated) break;
    utf8::append(delta_, character.code);
    rest.remove_prefix(character.bytes);
  }
  unfinished_.erase(0, unfinished_.size() - rest.size());
  return delta_;
}

std::string_view StreamDecoder::finish() {
  delta_ = utf8::repair(unfinished_);
  unfinished_.clear();
  return delta_;
}

}  // namespace plait::text
