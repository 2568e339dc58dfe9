// Tokens and blocks for the tests of the KV cache.
#pragma once
#include <array>
#include <numeric>
#include <vector>

#include "base/types.h"

namespace plait::kv {

inline std::vector<TokenId> counting(int count, TokenId first = 0) {
  std::vector<TokenId> tokens(count);
  std::iota(tokens.begin(), tokens.end(), first);
  return tokens;
}

inline std::array<TokenId, kPageTokens> block_of(TokenId token) {
  std::array<TokenId, kPageTokens> block{};
  block.fill(token);
  return block;
}

}  // namespace plait::kv
