// RWKV World's way of encoding: from the left, take the longest token that the text starts with.
#pragma once
#include <cstdint>
#include <string_view>
#include <vector>

#include "text/vocabulary.h"

namespace plait::text {

class LongestMatch {
 public:
  // `ids` are the tokens that may match. The vocabulary must outlive this.
  LongestMatch(const Vocabulary& vocabulary, std::vector<TokenId> ids);

  void encode(std::string_view text, std::vector<TokenId>& out) const;  // Skips what has no token.
  std::int64_t memory_bytes() const { return std::ssize(sorted_) * std::int64_t{sizeof(TokenId)}; }

 private:
  const Vocabulary& vocabulary_;
  std::vector<TokenId> sorted_;  // In the order of their spellings, they serve as a trie.
};

}  // namespace plait::text
