// The constants that the reference back end and the CPU kernels must share to give equal bits.
#pragma once
#include <array>

#include "base/types.h"

namespace plait::backend {

// A long sum is made of 16 running sums, element i going to sum i % 16. The upper half of them is
// then added to the lower half until one is left.
inline constexpr int kSumLanes = 16;

// Attention cuts the context into KV splits at multiples of this, takes each split's softmax on its
// own, and merges the splits in ascending order (an online softmax). Any thread can therefore take
// any split, for any set of queries, without changing a bit.
inline constexpr int kSplitTokens = 128;
inline constexpr int kSplitPages = kSplitTokens / kPageTokens;

// For integer weights, activations are quantized to this range, with one scale for each block.
inline constexpr float kMaxActivationQuant = 127;
inline constexpr float kNegligibleActivation = 1e-30F;  // Smaller ones would overflow 1 / x.

// A few dimensions of a key are far larger than the rest, and would set the scale for all. So
// before a q8 cache quantizes keys and queries, a Hadamard transform spreads each run of this many
// dimensions evenly over the run. That multiplies their dot product by the same number.
constexpr int hadamard_size(int head_size) { return head_size & -head_size; }

// GELU's tanh form is x * sigmoid(x * (kGeluLinear + kGeluCubic * x * x)).
inline constexpr float kGeluLinear = 1.59576912F;
inline constexpr float kGeluCubic = 0.0713548163F;

// Exact GELU needs the normal distribution's tail beyond |x|. To within 1e-7, that is
// P(t) * t * exp(-x * x / 2) with t = 1 / (1 + kTailSlope * |x|) (Abramowitz and Stegun, 7.1.26).
inline constexpr float kTailSlope = 0.231641888F;
inline constexpr std::array<float, 5> kTailPolynomial = {  // Highest power first.
    0.530702715F, -0.726576014F, 0.710706871F, -0.142248368F, 0.127414796F};

// softplus(x) is max(x, 0) + log(1 + t) with t = exp(-|x|). To within 1e-8, that logarithm is
// s * P(s * s) with s = t / (2 + t), which is the series of 2 * atanh(s).
inline constexpr std::array<float, 7> kLogPolynomial = {  // Highest power first.
    2.0F / 13, 2.0F / 11, 2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3, 2.0F};

}  // namespace plait::backend
