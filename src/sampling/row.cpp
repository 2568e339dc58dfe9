#include "sampling/row.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "base/error.h"
#include "sampling/passes.h"

namespace plait::sampling {

Row::Row(int width)
    : levels_(round_up(width, kBlockTokens), kImpossible),
      tops_(ceil_div(width, kBlockTokens)),
      block_ranks_(tops_.size()),
      live_blocks_(tops_.size()) {
  PLAIT_CHECK(width > 0 && width <= kLastId);
}

std::int64_t Row::memory_bytes(int width) {
  constexpr std::int64_t kBlockBytes =
      (kBlockTokens + 1) * sizeof(Level) + sizeof(Rank) + sizeof(int);
  return ceil_div(width, kBlockTokens) * kBlockBytes;
}

bool Row::load(std::span<const float> logits) {
  PLAIT_CHECK(round_up(logits.size(), kBlockTokens) == levels_.size());
  return convert_to_levels(logits, levels_.data()) && refresh();
}

void Row::keep_only(std::span<const std::uint32_t> allowed) {
  PLAIT_CHECK(32 * allowed.size() <= levels_.size());
  apply_mask(allowed, levels_.data());
  std::fill(levels_.begin() + 32 * std::ssize(allowed), levels_.end(), kImpossible);
}

bool Row::forbid_from(TokenId first) {
  std::fill(levels_.begin() + first, levels_.end(), kImpossible);
  return refresh_from(first / kBlockTokens);
}

void Row::forbid_above(Rank max_rank) {
  for (int block = 0; block < blocks(); ++block) {
    if (!may_reach(block, max_rank + 1)) continue;
    for (TokenId id = block * kBlockTokens; id < (block + 1) * kBlockTokens; ++id) {
      if (rank_of(levels_[id], id) > max_rank) levels_[id] = kImpossible;
    }
  }
  const bool has_tokens = refresh();
  PLAIT_CHECK(has_tokens);
}

bool Row::refresh_from(int first_block) {
  find_block_tops(&levels_[first_block * kBlockTokens], std::span(tops_).subspan(first_block));
  const auto top = std::ranges::max_element(tops_);
  const auto block = levels_.begin() + (top - tops_.begin()) * kBlockTokens;
  const auto id = std::find(block, block + kBlockTokens, *top) - levels_.begin();
  best_ = rank_of(*top, static_cast<TokenId>(id));
  return std::isfinite(best_logit());
}

bool Row::may_reach(int block, Rank min_rank) const {
  return rank_of(tops_[block], block * kBlockTokens) >= min_rank;
}

Rank Row::cutoff_for(int count) {
  Rank enough = kMinPossible;
  if (count >= std::ssize(levels_)) return enough;
  if (count <= blocks()) {
    // The best `count` blocks have a token each, which rules out nearly all other blocks.
    for (int block = 0; block < blocks(); ++block) {
      block_ranks_[block] = rank_of(tops_[block], (block + 1) * kBlockTokens - 1);
    }
    const auto last = block_ranks_.begin() + count - 1;
    std::nth_element(block_ranks_.begin(), last, block_ranks_.end(), std::greater());
    enough = std::max(enough, *last);
  }
  live_blocks_.clear();
  for (int block = 0; block < blocks(); ++block) {
    if (may_reach(block, enough)) live_blocks_.push_back(block);
  }

  // Searching by counting moves no data. For a large count, a subset gives the first two guesses
  // and interpolation the next few. After that, no input takes bisection more than 56 rounds.
  constexpr int kGuidedRounds = 10;
  const bool guided = count > blocks();
  const std::array<Rank, 2> bracket = guided ? bracket_by_subset(count) : std::array<Rank, 2>{};
  Rank too_few = best_ + 1;
  double surplus =
      static_cast<double>(levels_.size()) - count;  // How many too many reach `enough`.
  double shortfall = count;                         // How many too few reach `too_few`.
  for (int round = 0; too_few - enough > 1; ++round) {
    const double fraction = guided && round < kGuidedRounds ? surplus / (surplus + shortfall) : 0.5;
    const Rank between =
        enough + static_cast<Rank>(fraction * static_cast<double>(too_few - enough));
    const Rank guess =
        std::clamp(guided && round < 2 ? bracket[round] : between, enough + 1, too_few - 1);
    const int reached = count_tokens(levels_.data(), live_blocks_, guess);
    if (reached == count) return guess;
    (reached > count ? enough : too_few) = guess;
    (reached > count ? surplus : shortfall) = std::abs(reached - count);
  }
  return enough;
}

std::array<Rank, 2> Row::bracket_by_subset(int count) {
  constexpr int kStride = 4 * kBlockTokens;
  const int size = ceil_div(static_cast<int>(levels_.size()), kStride);
  for (int at = 0; at < size; ++at) block_ranks_[at] = rank_of(levels_[at * kStride], at * kStride);
  const auto at_place = [&](int place) {
    const auto nth = block_ranks_.begin() + std::clamp(place, 0, size - 1);
    std::nth_element(block_ranks_.begin(), nth, block_ranks_.begin() + size, std::greater());
    return *nth;
  };
  const int expected = count / kStride;
  const int margin = 1 + static_cast<int>(2 * std::sqrt(expected));
  return {at_place(expected + margin), at_place(expected - margin)};
}

void Row::collect(Rank min_rank, std::vector<Rank>& ranks) const {
  ranks.clear();
  for (int block = 0; block < blocks(); ++block) {
    if (!may_reach(block, min_rank)) continue;
    for (TokenId id = block * kBlockTokens; id < (block + 1) * kBlockTokens; ++id) {
      if (const Rank rank = rank_of(levels_[id], id); rank >= min_rank) ranks.push_back(rank);
    }
  }
  std::ranges::sort(ranks, std::greater());
}

double Row::weight(Rank min_rank, float scale) const {
  return sum_weights(levels_.data(), tops_, min_rank, best_logit(), scale);
}

double Row::weighted_logits(Rank min_rank, float scale) const {
  return sum_weighted_logits(levels_.data(), tops_, min_rank, best_logit(), scale);
}

// The Gumbel-max trick, with branch and bound: the noise of a block, and then of a token, has a
// cheap upper bound, so the exact noise is computed only for the few tokens that might win.
Rank Row::sample(Rank min_rank, float scale, const Noise& noise) const {
  const double top = best_logit();
  const auto scaled = [&](Level level) { return (to_logit(level) - top) * scale; };

  Rank winner = best_;
  double to_beat = noise.at(id_of(best_));
  for (int block = 0; block < blocks(); ++block) {
    if (!may_reach(block, min_rank)) continue;
    const double block_bound = noise.block_bound(block);
    if (scaled(tops_[block]) + block_bound < to_beat) continue;

    for (TokenId id = block * kBlockTokens; id < (block + 1) * kBlockTokens; ++id) {
      const Rank rank = rank_of(levels_[id], id);
      const double logit = scaled(levels_[id]);
      if (rank < min_rank || logit + block_bound < to_beat || logit + noise.bound(id) < to_beat) {
        continue;
      }
      const double score = logit + noise.at(id);
      if (score > to_beat || (score == to_beat && rank > winner)) {
        winner = rank;
        to_beat = score;
      }
    }
  }
  return winner;
}

}  // namespace plait::sampling
