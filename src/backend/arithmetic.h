// The constants that the reference back end and the CPU kernels must share to give equal bits.
#pragma once
#include "base/types.h"

namespace plait::backend {

// A long sum is made of 16 running sums, element i going to sum i % 16. The upper half of them is
// then added to the lower half until one is left.
inline constexpr int kSumLanes = 16;

// Attention cuts the context at multiples of this, takes each piece's softmax on its own and folds
// the pieces in ascending order. Any thread can then take any piece, for any set of queries.
inline constexpr int kPieceTokens = 128;
inline constexpr int kPiecePages = kPieceTokens / kPageTokens;

// Activations meet integer weights as codes within this bound, with one scale per block.
inline constexpr float kLargestActivationCode = 127;
inline constexpr float kNegligibleActivation = 1e-30F;  // Its reciprocal must not overflow.

// GELU's tanh form is x * sigmoid(x * (kGeluLinear + kGeluCubic * x * x)).
inline constexpr float kGeluLinear = 1.59576912F;
inline constexpr float kGeluCubic = 0.0713548163F;

}  // namespace plait::backend
