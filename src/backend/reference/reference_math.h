// The arithmetic of each op on one row, in scalars. The order of every operation here is binding.
#pragma once
#include <cstddef>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "program/ops.h"
#include "program/weight_format.h"

namespace plait::backend::reference {

float activate(program::Activation activation, float x);
float combine(program::Combine::Kind kind, float left, float right);

// An expert's inner value.
float gated(const program::Experts::Rule& rule, float gate, float up);

// cap * tanh(x / cap), or x if `cap` is 0. What is not finite stays so, for the engine to notice.
float soft_cap(float x, float cap);

float sum_of_squares(std::span<const float> values, float centre = 0);

// `bias` may be null.
void normalize(const program::Norm& norm, std::span<const float> in, const float* gain,
               const float* bias, std::span<float> out);

// Some numbers as 8-bit codes under one scale.
struct Rounded {
  explicit Rounded(std::span<const float> values);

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
  std::vector<int> codes_;
  std::vector<float> scales_;
};

std::vector<float> rotate(std::span<const float> head, std::span<const float> rotation);

// What is stored in the cache, before any rounding. It is finite, so that a stale slot times a
// probability of zero is zero.
float cacheable(float value);

// The Hadamard transform that arithmetic.h describes.
void spread(std::span<float> head);

// One head's attention for one token. With a q8 cache, a key or value is its codes and then their
// scale. Those meet the query, and the softmax's shares, rounded in blocks like a matrix's input.
class Softmax {
 public:
  Softmax(std::vector<float> scaled_query, float score_cap, CacheType cache_type);

  void add_sink(float score);  // Before any position.
  // Positions must ascend.
  void add(int position, std::span<const float> key, std::vector<float> value);
  void finish(std::span<float> out);

 private:
  struct Entry {
    int position;
    float score;
    std::vector<float> value;
  };

  float score_of(std::span<const float> key) const;
  std::vector<float> mix_floats(std::span<const float> shares) const;
  std::vector<float> mix_codes(std::span<const float> shares) const;
  void fold_piece();

  std::vector<float> query_;
  std::vector<Rounded> query_blocks_;  // Empty unless the cache is q8.
  float score_cap_;
  std::vector<Entry> piece_;
  float most_;
  float total_ = 0;
  std::vector<float> sums_;
};

}  // namespace plait::backend::reference
