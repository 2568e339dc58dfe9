#include "calibration/hessian.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <tuple>

namespace plait::calibration {
namespace {

using Tile = std::array<float, kTile>;

constexpr std::int64_t tile_at(std::int64_t row_block, int column_block = 0) {
  return (row_block * (row_block + 1) / 2 + column_block) * kTile;
}

// The element of a lower triangle. `row` is in the block of `column` or a later one.
constexpr std::int64_t element_at(int row, int column) {
  return tile_at(row / kBlock) + std::int64_t{column} * kBlock + row % kBlock;
}

int span_count(int blocks, int max_span) { return ceil_div(blocks * kBlock, max_span); }

// From [depth][kBlock] to [kBlock][depth].
std::vector<float> transposed(const float* panel, int depth) {
  std::vector<float> rows(size_t{kBlock} * depth);
  for (int at = 0; at < depth; ++at) {
    for (int row = 0; row < kBlock; ++row) rows[row * depth + at] = panel[at * kBlock + row];
  }
  return rows;
}

// A row that is not finite gets 0.
std::vector<float> norms_of(const backend::Rows& rows, int count) {
  std::vector<float> norms(count);
  for (int token = 0; token < count; ++token) {
    std::array<float, kBlock> squares{};
    const float* row = rows[token].data();
    for (int first = 0; first < rows.width; first += kBlock) {
      for (int at = 0; at < kBlock; ++at) squares[at] += row[first + at] * row[first + at];
    }
    const float norm = std::sqrt(std::accumulate(squares.begin(), squares.end(), 0.0F));
    norms[token] = std::isfinite(norm) ? norm : 0;
  }
  return norms;
}

// The few tokens with massive activations matter about as much as their size says. They are scaled
// down only so far that floats still resolve the others.
std::vector<float> token_factors(const backend::Rows& inputs, std::span<const float> emphases) {
  constexpr float kMaxOverMedian = 64;
  std::vector<float> factors = norms_of(inputs, static_cast<int>(emphases.size()));
  const float limit = kMaxOverMedian * median_of(factors);
  for (size_t token = 0; token < factors.size(); ++token) {
    const float norm = factors[token];
    factors[token] = norm > 0 ? std::min(emphases[token], limit / norm) : 0;
  }
  return factors;
}

std::vector<int> order_by_size(std::span<const float> diagonal) {
  const auto blocks = static_cast<int>(diagonal.size()) / kBlock;
  std::vector<float> totals(blocks);
  for (size_t column = 0; column < diagonal.size(); ++column)
    totals[column / kBlock] += diagonal[column];
  std::vector<int> order(diagonal.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int column) {
    return std::tuple(totals[column / kBlock], column / kBlock, diagonal[column], column);
  });
  return order;
}

// Finishes a tile [column][row] of the factor, from which all earlier blocks were subtracted. The
// tile on the diagonal comes first, and rounding must not take a pivot below `floors`.
void solve_tile(float* tile, const float* diagonal, const float* floors) {
  for (int column = 0; column < kBlock; ++column) {
    std::array<float, kBlock> rows;
    std::copy_n(tile + column * kBlock, kBlock, rows.begin());
    for (int before = 0; before < column; ++before) {
      const float factor = diagonal[before * kBlock + column];
      for (int row = 0; row < kBlock; ++row) rows[row] -= factor * tile[before * kBlock + row];
    }
    float pivot = diagonal[column * kBlock + column];
    if (tile == diagonal) {
      rows[column] = std::max(rows[column], floors[column]);
      pivot = std::sqrt(rows[column]);
    }
    for (int row = 0; row < kBlock; ++row) tile[column * kBlock + row] = rows[row] / pivot;
  }
}

// The left-looking Cholesky factorization, in place.
void cholesky(std::vector<float>& tiles, std::span<const float> floors, const Workers& workers) {
  const auto blocks = static_cast<int>(floors.size()) / kBlock;
  for (int column = 0; column < blocks; ++column) {
    const std::vector<float> left = transposed(&tiles[tile_at(column)], column * kBlock);
    const auto finish = [&](int row) {
      float* tile = &tiles[tile_at(row, column)];
      Tile known{};
      if (column > 0)
        workers.multiply(left.data(), &tiles[tile_at(row)], column * kBlock, known.data());
      for (int at = 0; at < kTile; ++at) tile[at] -= known[at];
      solve_tile(tile, &tiles[tile_at(column, column)], &floors[column * kBlock]);
    };
    finish(column);
    workers.pool.for_each(blocks - column - 1, [&](int item, int) { finish(column + 1 + item); });
  }
}

std::int64_t shares_at(int blocks, int block) { return tile_at(blocks) - tile_at(blocks - block); }

}  // namespace

float median_of(std::vector<float> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

void Workers::multiply(const float* left, const float* right, int depth, float* out) const {
  kernels.matmul({.format = &program::kF32,
                  .first_panel = reinterpret_cast<const std::byte*>(right),
                  .panels = 1,
                  .columns = depth,
                  .tokens = kBlock,
                  .floats = left,
                  .sums = out});
}

const float* Feedback::shares_of(int block) const { return &shares[shares_at(blocks(), block)]; }

std::vector<Feedback> without_feedback(int columns) {
  Feedback feedback{std::vector<int>(round_up(columns, kBlock))};
  std::iota(feedback.order.begin(), feedback.order.end(), 0);
  feedback.importance.assign(feedback.order.size(), 1);
  return {std::move(feedback)};
}

Hessian::Hessian(int columns, int max_span) {
  const int blocks = ceil_div(columns, kBlock);
  const int count = span_count(blocks, max_span);
  for (int at = 0; at < count; ++at) {
    const int first = blocks * at / count;
    const int size = blocks * (at + 1) / count - first;
    spans_.push_back({first, size, std::vector<float>(tile_at(size))});
  }
}

std::int64_t Hessian::bytes(int columns, int max_span) {
  const int blocks = ceil_div(columns, kBlock);
  const int count = span_count(blocks, max_span);
  return count * tile_at(ceil_div(blocks, count)) * std::int64_t{sizeof(float)};
}

std::int64_t Hessian::scratch_bytes(int columns, int max_span, int tokens) {
  const int span = std::min(round_up(columns, kBlock), max_span);
  return std::max(bytes(span, max_span), std::int64_t{sizeof(float)} * span * tokens);
}

void Hessian::add(const backend::Rows& inputs, std::span<const float> emphases,
                  const Workers& workers) {
  const std::vector<float> factors = token_factors(inputs, emphases);
  const auto tokens = static_cast<int>(factors.size());
  const std::int64_t panel_floats = std::int64_t{tokens} * kBlock;
  for (Span& span : spans_) {
    std::vector<float> panels(span.blocks * panel_floats);
    workers.pool.for_each(span.blocks, [&](int block, int) {
      for (int token = 0; token < tokens; ++token) {
        if (factors[token] == 0) continue;
        const float* from = inputs[token].data() + (span.first_block + block) * kBlock;
        float* to = &panels[block * panel_floats + token * kBlock];
        for (int at = 0; at < kBlock; ++at) to[at] = from[at] * factors[token];
      }
    });
    workers.pool.for_each(span.blocks, [&](int column, int) {
      const std::vector<float> left = transposed(&panels[column * panel_floats], tokens);
      Tile sums;
      for (int row = column; row < span.blocks; ++row) {
        workers.multiply(left.data(), &panels[row * panel_floats], tokens, sums.data());
        float* tile = &span.tiles[tile_at(row, column)];
        for (int at = 0; at < kTile; ++at) tile[at] += sums[at];
      }
    });
  }
  tokens_ += tokens;
}

Feedback Hessian::factor(Span& span, const Workers& workers) const {
  const int columns = span.blocks * kBlock;
  std::vector<float> diagonal(columns);
  for (int column = 0; column < columns; ++column)
    diagonal[column] = span.tiles[element_at(column, column)];
  Feedback feedback{order_by_size(diagonal), std::vector<float>(columns)};
  const std::vector<int>& order = feedback.order;

  // The fewer tokens there are for each column, the more of their correlation is chance. Even with
  // many, the tokens that decide a text's loss are rare ones, which the damping stands for. A
  // column that is far above the rest gets only enough to keep rounding errors out of its pivot.
  const float shrinkage =
      0.3F + 6 * static_cast<float>(columns) / static_cast<float>(std::max(tokens_, 1));
  const float median = median_of(diagonal);
  const float typical = median > 0 ? median : std::ranges::max(diagonal);
  const float inverse = typical > 0 ? 1 / typical : 0;
  std::vector<float> damping(columns);
  for (int at = 0; at < columns; ++at) {
    damping[at] = shrinkage + 1e-4F * diagonal[order[at]] * inverse;
  }

  std::vector<float> lower(span.tiles.size());
  workers.pool.for_each(span.blocks, [&](int block, int) {
    for (int column = 0; column < (block + 1) * kBlock; ++column) {
      for (int row = block * kBlock; row < (block + 1) * kBlock; ++row) {
        const auto [low, high] = std::minmax(order[row], order[column]);
        lower[element_at(row, column)] =
            span.tiles[element_at(high, low)] * inverse + (row == column ? damping[row] : 0);
      }
    }
  });
  cholesky(lower, damping, workers);

  feedback.shares = std::move(span.tiles);
  workers.pool.for_each(span.blocks, [&](int block, int) {
    float* own = &feedback.shares[shares_at(span.blocks, block)];
    float* later = own + kTile;
    for (int column = block * kBlock; column < (block + 1) * kBlock; ++column) {
      const float pivot = lower[element_at(column, column)];
      feedback.importance[column] = pivot * pivot;
      for (int row_block = block; row_block < span.blocks; ++row_block) {
        const float* from = &lower[element_at(row_block * kBlock, column)];
        float*& to = row_block == block ? own : later;
        for (int at = 0; at < kBlock; ++at) to[at] = from[at] / pivot;
        to += kBlock;
      }
    }
  });
  for (int& column : feedback.order) column += span.first_block * kBlock;
  return feedback;
}

std::vector<Feedback> Hessian::factor(const Workers& workers) && {
  std::vector<Feedback> all;
  for (Span& span : spans_) all.push_back(factor(span, workers));
  return all;
}

}  // namespace plait::calibration
