// Byte-pair encoding, or BPE (Sennrich, Haddow and Birch, 2016). A word starts as characters, and
// the adjacent pair with the best merge rank is merged until no pair has one. The symbols form a
// linked list, and the candidate pairs a priority queue.
#pragma once
#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "text/hash_index.h"
#include "text/spec.h"

namespace plait::text {

class Bpe {
 public:
  explicit Bpe(BpeSpec spec);

  const Vocabulary& vocabulary() const { return spec_.vocabulary; }
  std::int64_t memory_bytes() const;

  // Appends the tokens of one word after another to a list.
  class Encoder {
   public:
    // `barred`, if given, marks by id the tokens that are to be spelled with others instead.
    Encoder(const Bpe& bpe, std::vector<TokenId>& out, const std::vector<bool>* barred = nullptr)
        : bpe_(bpe), out_(out), barred_(barred) {}
    void encode(std::string_view word);

   private:
    struct Symbol {
      TokenId id;  // It becomes kMerged when the symbol joins the one before it.
      std::int32_t previous;
      std::int32_t next;
    };
    static constexpr TokenId kMerged = -1;

    bool is_barred(TokenId id) const { return barred_ != nullptr && (*barred_)[id]; }
    bool add_as_bytes(std::string_view character);
    void add(TokenId id);
    void flush();
    void merge(std::span<const TokenId> characters);  // Leaves the result in symbols_.
    void offer(std::int32_t left);

    const Bpe& bpe_;
    std::vector<TokenId>& out_;
    const std::vector<bool>* barred_;
    std::vector<TokenId> characters_;   // They start at the last place that no merge can span.
    std::vector<std::int32_t> starts_;  // Each of their tokens begins at one of these indices.
    std::vector<Symbol> symbols_;
    std::vector<std::uint64_t> candidates_;  // A min-heap of rank << 32 | left symbol.
  };

 private:
  std::optional<TokenId> find_character(std::string_view character, char32_t code) const;
  std::int32_t rank(TokenId left, TokenId right) const;  // May return HashIndex::kAbsent.
  std::size_t junction(TokenId left, TokenId right) const;

  BpeSpec spec_;
  HashIndex ranks_;
  // Marks, by hash, each pair of characters that some merge joins. A word can be cut between any
  // others, which keeps the work local even for models that take a whole text as one word.
  std::vector<bool> junctions_;
  std::array<std::optional<TokenId>, 0x180> low_characters_;  // Covers the byte-level alphabet.
  std::array<std::optional<TokenId>, 256> byte_tokens_;
};

}  // namespace plait::text
