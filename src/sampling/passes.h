// The loops that touch a whole row. They give the same bits with any instruction set.
#pragma once
#include <span>

#include "sampling/rank.h"

namespace plait::sampling {

// A row is summarised by the highest level in each block, so that most blocks need not be read.
inline constexpr int kBlockTokens = 64;

// Returns false if a logit is NaN.
bool convert_to_levels(std::span<const float> logits, Level* levels);

// Makes impossible the tokens whose bits are clear. `levels` has 32 for each word.
void apply_mask(std::span<const std::uint32_t> allowed, Level* levels);

void find_block_tops(const Level* levels, std::span<Level> tops);

// Counts the tokens in `blocks` that reach `min_rank`.
int count_tokens(const Level* levels, std::span<const int> blocks, Rank min_rank);

// Sums exp((logit - top) * scale), the softmax's numerator, over the tokens that reach `min_rank`.
// Lowering `min_rank` never lowers the result, despite rounding.
double sum_weights(const Level* levels, std::span<const Level> tops, Rank min_rank, float top,
                   float scale);

// Sums the same terms, each times its own exponent. The entropy follows from the two sums.
double sum_weighted_logits(const Level* levels, std::span<const Level> tops, Rank min_rank,
                           float top, float scale);

}  // namespace plait::sampling
