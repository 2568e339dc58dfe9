// The second moments of a matmul's input, and their factor, which says how to feed errors back.
//
// If a row of weights is off by e, its output's mean squared error is e H e', where H is the mean
// of x'x over the inputs x. With H = L L', that is the sum over columns k of
//   L[k][k]^2 * (e[k] + sum over j > k of e[j] * L[j][k] / L[k][k])^2.
// So columns are rounded from the last to the first, each towards the value that cancels its own
// term. This is GPTQ (Frantar et al., 2022) in the form of LDLQ (Chee et al., 2023), which needs no
// inverse.
#pragma once
#include <cstdint>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "backend/cpu/kernels.h"
#include "base/thread_pool.h"

namespace plait::calibration {

inline constexpr int kBlock = program::kBlockColumns;
inline constexpr int kTile = kBlock * kBlock;

// Every large sum goes through the CPU's matmul kernel, so every machine gets the same bits.
struct Workers {
  const backend::cpu::Kernels& kernels;
  ThreadPool& pool;

  // out[i][j] = the sum over k < depth of left[i][k] * right[k][j], for a tile.
  void multiply(const float* left, const float* right, int depth, float* out) const;
};

float median_of(std::vector<float> values);

// The factor for a run of columns. Columns that carry the most are put last, and so are rounded
// first. Those of a block stay together, since they share a scale.
struct Feedback {
  std::vector<int> order;         // The matrix's column at each place.
  std::vector<float> importance;  // L[k][k]^2.
  // L[j][k] / L[k][k], for each block of places k: a tile [k][j] for the j of the same block, and
  // then [k][j] for all later j. If it is empty, errors are not fed back.
  std::vector<float> shares;

  int blocks() const { return static_cast<int>(order.size()) / kBlock; }
  const float* shares_of(int block) const;
};

// Treats all columns alike, for an input of which nothing is known.
std::vector<Feedback> without_feedback(int columns);

// Wide inputs are cut into equal spans, whose correlations with each other are ignored. That bounds
// the time for each weight, and the memory.
class Hessian {
 public:
  Hessian(int columns, int max_span);

  // The memory that one holds, and the most that add() or factor() takes beside it.
  static std::int64_t bytes(int columns, int max_span);
  static std::int64_t scratch_bytes(int columns, int max_span, int tokens);

  // Each row is multiplied by its emphasis. There is a multiple of 4 of them.
  void add(const backend::Rows& inputs, std::span<const float> emphases, const Workers& workers);

  // Gives one for each span, in the memory of the moments.
  std::vector<Feedback> factor(const Workers& workers) &&;

 private:
  struct Span {
    int first_block;
    int blocks;
    std::vector<float> tiles;  // The lower triangle, by blocks of rows, each as [column][row].
  };

  Feedback factor(Span& span, const Workers& workers) const;

  std::vector<Span> spans_;
  int tokens_ = 0;
};

}  // namespace plait::calibration
