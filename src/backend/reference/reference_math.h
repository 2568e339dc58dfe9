// The arithmetic of each op on one row, in scalars. The order of every operation here defines the
// bits.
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

std::vector<float> rotate(std::span<const float> head, std::span<const float> rotation);

// Returns what is stored in the cache, before any rounding. It is finite, so that a stale slot
// times a probability of zero is zero.
float cacheable(float value);

// The Hadamard transform that arithmetic.h describes.
void hadamard(std::span<float> head);

// One head's attention for one token, merged one KV split at a time. With a q8 cache, a key or
// value is its quants and then their scale, and the query and the probabilities are quantized in
// blocks like a matmul's input.
class OnlineSoftmax {
 public:
  OnlineSoftmax(std::vector<float> scaled_query, float score_cap, CacheType cache_type);

  void add_sink(float score);  // Call it before add().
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
  std::vector<float> sum_float_values(std::span<const float> probs) const;
  std::vector<float> sum_quantized_values(std::span<const float> probs) const;
  void merge_split();

  std::vector<float> query_;
  std::vector<Quantized> query_blocks_;  // It is empty unless the cache is q8.
  float score_cap_;
  std::vector<Entry> split_;
  float max_;
  float total_ = 0;
  std::vector<float> sums_;
};

}  // namespace plait::backend::reference
