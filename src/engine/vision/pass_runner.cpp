#include "engine/vision/pass_runner.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "program/row_work.h"

namespace plait::engine {
namespace {

// Attention multiplies floats, where matmuls usually multiply bytes.
constexpr double kAttentionWorkFactor = 4;

}  // namespace

double matmul_work(const program::Program& program, std::span<const program::Op> ops) {
  double work = 0;
  for (const program::WeightId id : program::matrices_for_a_row({{ops.begin(), ops.end()}})) {
    work += static_cast<double>(program[id].rows) * program[id].columns;
  }
  return work;
}

// Keys and values are as precise as the weights, and never have less than 16 bits.
backend::Capacity PassRunner::capacity_for(const program::Program& split, int tile_rows,
                                           int step_rows) {
  const bool is_f32 = std::ranges::all_of(
      split.weights, [](const program::Weight& weight) { return weight.format == program::kF32; });
  const int blocks = ceil_div(tile_rows, kPageTokens);
  return {.step_tokens = step_rows,
          .picked_rows = 0,
          .pages = blocks * static_cast<int>(split.cache.groups.size()),
          .cache_type = is_f32 ? backend::CacheType::f32 : backend::CacheType::f16,
          .states = blocks + 1,
          .context_tokens = blocks * kPageTokens};
}

PassRunner::PassRunner(program::Program split, const backend::Capacity& capacity,
                       std::unique_ptr<backend::Executor> executor)
    : program_(std::move(split)),
      executor_(std::move(executor)),
      pages_(program_.cache.groups.size()) {
  positions_.reserve(capacity.context_tokens);
}

// The ids are as low as they can be, so a small tile touches little memory.
void PassRunner::start(const models::TilePlan& plan) {
  const auto rows = static_cast<int>(plan.patches.size());
  const int blocks = ceil_div(rows, kPageTokens);
  for (PageId first = 0; std::vector<PageId> & table : pages_) {
    table.resize(blocks);
    std::iota(table.begin(), table.end(), std::exchange(first, first + blocks));
  }
  states_.clear();
  for (int block = 0; block <= blocks; ++block) states_.push_back({block, block});
  positions_.clear();
  for (const auto [row, column] : plan.patches) positions_.push_back({0, row, column});
  window_ends_ = plan.windows.empty() ? std::vector{rows} : plan.windows;
  std::partial_sum(window_ends_.begin(), window_ends_.end(), window_ends_.begin());
  PLAIT_CHECK(window_ends_.back() == rows);
}

const program::Attention* PassRunner::attention_of(int pass) const {
  for (const program::Op& op : program_.pass(pass)) {
    const auto* attention = std::get_if<program::Attention>(&op);
    if (attention != nullptr && attention->attends) return attention;
  }
  return nullptr;
}

double PassRunner::row_work(int pass) const {
  double work = 1 + matmul_work(program_, program_.pass(pass));
  if (const program::Attention* attention = attention_of(pass)) {
    const program::Attention::Shape& shape = attention->shape;
    const size_t seen = positions_.size() / (shape.in_windows ? window_ends_.size() : 1);
    work += kAttentionWorkFactor * static_cast<double>(seen) * shape.heads *
            (shape.head_size + shape.value_size);
  }
  return work;
}

// Consecutive rows that see the same rows make a segment.
void PassRunner::run(int pass, std::span<const int> rows, std::span<const float> input) {
  const program::Attention* attention = attention_of(pass);
  const std::span<const int> ends = attention != nullptr && attention->shape.in_windows
                                        ? std::span(window_ends_)
                                        : std::span(window_ends_).last(1);
  batch_.clear();
  batch_.tokens.resize(rows.size());
  batch_.input = input;
  batch_.pass = pass;
  while (!rows.empty()) {
    const int first = rows.front();
    const auto end = std::ranges::upper_bound(ends, first);
    int count = 1;
    while (count < std::ssize(rows) && rows[count] == first + count && rows[count] < *end) ++count;
    batch_.segments.push_back({.first_position = first,
                               .token_count = count,
                               .page_tables = pages_,
                               .states = states_,
                               .rope_positions = std::span(positions_).subspan(first, count),
                               .first_seen = end == ends.begin() ? 0 : end[-1],
                               .end_seen = *end});
    rows = rows.subspan(count);
  }
  executor_->submit(batch_);
  executor_->wait();
}

}  // namespace plait::engine
