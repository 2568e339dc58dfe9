// The Unigram language model (Kudo, 2018): a word is cut into the pieces whose scores add up to the
// most, by the Viterbi algorithm.
#pragma once
#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "text/spec.h"

namespace plait::text {

class Unigram {
 public:
  Unigram(UnigramSpec spec, const Vocabulary& vocabulary);  // The vocabulary must outlive it.

  // `barred`, if given, marks by id the pieces that are to be spelled with others instead.
  void encode(std::string_view word, const std::vector<bool>* barred,
              std::vector<TokenId>& out) const;

  std::int64_t memory_bytes() const { return std::ssize(spec_.scores) * 8; }

 private:
  std::vector<TokenId> best_last_pieces(std::string_view word,
                                        const std::vector<bool>* barred) const;
  void add_unknown_backwards(std::string_view run, std::vector<TokenId>& out) const;

  UnigramSpec spec_;
  const Vocabulary& vocabulary_;
  double unknown_score_ = 0;
  std::array<std::uint16_t, 256> longest_piece_{};  // In bytes, by a piece's first byte.
};

}  // namespace plait::text
