// The tokens of a model, arranged for making masks: in tries, and in slices as llguidance has them.
//
// A slice holds the tokens that are runs of certain characters, such as those that a JSON string
// takes as they are. Where a grammar takes every such run, the slice is allowed whole, and only
// the few other tokens have to be tried one by one.
#pragma once
#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "base/types.h"
#include "text/tokenizer.h"

namespace plait::grammar {

// A byte automaton for one character of a slice. Phase 0 lies between characters, and within a
// character the phases only rise.
struct SliceAlphabet {
  static constexpr int kPhases = 10;
  struct Edge {
    std::uint8_t first;
    std::uint8_t last;
    std::uint8_t phase;
  };

  std::array<std::vector<Edge>, kPhases> edges;
};

// The nodes of a trie lie in preorder, so that a walk is one loop that can skip a subtree.
struct TrieNode {
  std::int32_t subtree_end;
  TokenId token;  // If no token ends here, it is the first id past the mask.
  std::uint16_t depth;
  std::uint8_t byte;
  std::uint8_t characters;  // The token's length within its slice. An unfinished character counts.
};

class Vocabulary {
 public:
  static constexpr int kMaxSliceCharacters = 32;

  // Each slice's alphabet contains those of the slices before it, which keep their own tokens.
  struct Slice {
    SliceAlphabet alphabet;
    std::int32_t trie_end = 0;        // Its trie follows that of the slice before.
    std::vector<std::uint32_t> mask;  // Its tokens, and those of the slices before it.
  };

  // Special tokens, `end_ids`, and ids from `usable_ids` on stand for no text, and are left out.
  Vocabulary(text::Tokenizer tokenizer, int usable_ids, std::span<const TokenId> end_ids);

  static std::int64_t memory_bytes(int ids) { return std::int64_t{96} * ids; }

  int mask_words() const { return mask_words_; }
  int max_token_bytes() const { return max_token_bytes_; }
  std::string_view text_of(TokenId id) const { return tokenizer_.token_bytes(id); }
  const text::Tokenizer& tokenizer() const { return tokenizer_; }
  std::span<const Slice> slices() const { return slices_; }
  // The tries of the slices, and then that of all other tokens.
  std::span<const TrieNode> tries() const { return tries_; }

 private:
  void add_trie(std::vector<TokenId> ids, std::span<const std::uint8_t> lengths);

  text::Tokenizer tokenizer_;
  int mask_words_;
  int max_token_bytes_ = 0;
  std::vector<Slice> slices_;
  std::vector<TrieNode> tries_;
};

inline bool has_token(std::span<const std::uint32_t> mask, TokenId id) {
  return id / 32 < std::ssize(mask) && (mask[id / 32] >> (id % 32) & 1) != 0;
}

inline void add_token(std::span<std::uint32_t> mask, TokenId id) {
  mask[id / 32] |= 1U << (id % 32);
}

}  // namespace plait::grammar
