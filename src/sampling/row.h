// A working copy of one row of logits, and the questions that sampling asks of it.
#pragma once
#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "sampling/noise.h"
#include "sampling/rank.h"

namespace plait::sampling {

// Allocates only when it is made.
class Row {
 public:
  explicit Row(int width);
  static std::int64_t memory_bytes(int width);

  // Returns false if the logits make no distribution: a NaN, +infinity, or nothing finite.
  [[nodiscard]] bool load(std::span<const float> logits);

  float logit(TokenId id) const { return to_logit(levels_[id]); }

  // Call refresh() after set_logit() or keep_only().
  void set_logit(TokenId id, float logit) { levels_[id] = to_level(logit); }
  void keep_only(std::span<const std::uint32_t> allowed);  // The mask is as in History.

  // These two return false if no token is left.
  [[nodiscard]] bool refresh() { return refresh_from(0); }
  [[nodiscard]] bool forbid_from(TokenId first);

  void forbid_above(Rank max_rank);  // Some possible token must be at or below it.

  Rank best() const { return best_; }
  float best_logit() const { return to_logit(level_of(best_)); }

  // The top-k cutoff: exactly the best `count` tokens reach it, or all finite ones if fewer exist.
  Rank cutoff_for(int count);
  void collect(Rank min_rank, std::vector<Rank>& ranks) const;  // It lists the best first.

  // These cover the tokens that reach `min_rank`. A token's weight is exp(x), where x is
  // (logit - best_logit()) * scale.
  double weight(Rank min_rank, float scale) const;           // It sums the weights.
  double weighted_logits(Rank min_rank, float scale) const;  // It sums weight * x.
  // Returns the argmax of x plus Gumbel noise. best() must reach `min_rank`.
  Rank sample(Rank min_rank, float scale, const Noise& noise) const;

 private:
  int blocks() const { return static_cast<int>(tops_.size()); }
  bool refresh_from(int first_block);
  bool may_reach(int block, Rank min_rank) const;
  // Guesses two ranks around the cutoff for `count`, from an evenly spaced subset of the tokens.
  std::array<Rank, 2> bracket_by_subset(int count);

  std::vector<Level> levels_;  // Whole blocks, padded with kImpossible.
  std::vector<Level> tops_;    // The highest level in each block.
  Rank best_ = 0;
  std::vector<Rank> block_ranks_;  // These two are scratch memory for cutoff_for().
  std::vector<int> live_blocks_;
};

}  // namespace plait::sampling
