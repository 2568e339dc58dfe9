// The arithmetic of each op on one row, in scalars. The order of every operation here defines the
// bits.
#pragma once
#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "backend/arithmetic.h"
#include "program/ops.h"
#include "program/weight_format.h"

namespace plait::backend::reference {

// The running sums of a long sum, as arithmetic.h describes.
using Lanes = std::array<float, kSumLanes>;
float sum_of(Lanes lanes);

float activate(program::Activation activation, float x);
float combine(program::Combine::Kind kind, float left, float right);

// Returns an expert's inner value.
float gated(const program::Experts::Rule& rule, float gate, float up);

// Returns cap * tanh(x / cap), or x if `cap` is 0. A value that is not finite stays so, for the
// engine to notice.
float soft_cap(float x, float cap);

float sum_of_squares(std::span<const float> values, float centre = 0);
float sum_of_products(std::span<const float> left, const float* right);

// `bias` may be null.
void normalize(const program::Norm& norm, std::span<const float> in, const float* gain,
               const float* bias, std::span<float> out);

// Some numbers as 8-bit quants under one scale.
struct Quantized {
  explicit Quantized(std::span<const float> values);

  float scale;
  std::vector<int> quants;
};

// One token's input to a matrix: a whole number of blocks, and their 8-bit form.
class MatMulInput {
 public:
  explicit MatMulInput(std::span<const float> values);

  float dot(const program::WeightFormat& format, const std::byte* panel, int row) const;

 private:
  std::span<const float> values_;
  std::vector<int> quants_;
  std::vector<float> scales_;
};

}  // namespace plait::backend::reference
