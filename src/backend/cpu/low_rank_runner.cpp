#include "backend/cpu/low_rank_runner.h"

#include <algorithm>
#include <array>
#include <utility>

#include "program/low_rank.h"

namespace plait::backend::cpu {
namespace {
using program::MatMul;
using program::Program;
using program::Projection;

constexpr int kShrinkItemRows = 16;
constexpr int kShrinkPrefetchBytes = 2048;

template <class Use>
void for_each_updated(const MatMul& op, const Use& use) {
  for (const MatMul::Part& part : op.parts) {
    if (!part.main.updates.empty()) use(part.main);
    if (part.factor && !part.factor->updates.empty()) use(*part.factor);
  }
}

// Rows lie whole cache lines apart, since different threads write them.
int shrunk_stride(const Program& program, const Projection& by) {
  int rank = 0;
  for (const program::LowRankUpdate& update : by.updates) {
    rank = std::max(rank, program[update.a].columns);
  }
  return round_up(rank, kSumLanes);
}

}  // namespace

std::int64_t LowRankRunner::scratch_bytes(const Program& program, const Capacity& capacity) {
  std::int64_t max_floats = 0;
  for (const auto& [stage, rows] : {std::pair{&program.body, capacity.step_tokens},
                                    std::pair{&program.output_stage, capacity.picked_rows}}) {
    for (const program::Op& op : stage->ops) {
      const auto* matmul = std::get_if<MatMul>(&op);
      if (matmul == nullptr) continue;
      std::int64_t floats = 0;
      for_each_updated(*matmul,
                       [&](const Projection& by) { floats += shrunk_stride(program, by); });
      max_floats = std::max(max_floats, floats * rows);
    }
  }
  return max_floats * std::int64_t{sizeof(float)};
}

LowRankRunner::LowRankRunner(const HostExecutor& step, const Capacity& capacity,
                             const Kernels& kernels, ThreadPool& pool)
    : step_(step),
      kernels_(kernels),
      pool_(pool),
      shrunk_(scratch_bytes(step.program(), capacity), "the adapters' activations") {}

void LowRankRunner::sort_rows() {
  rows_.clear();
  for (int row = 0; row < step_.rows(); ++row) {
    if (step_.adapter(row) != kNoAdapter) rows_.push_back(row);
  }
  std::ranges::sort(rows_, {}, [&](int row) { return std::pair(step_.adapter(row), row); });
}

void LowRankRunner::add_terms(const Projection& by, float*& shrunk) {
  if (rows_.empty()) return;
  const int stride = shrunk_stride(step_.program(), by);
  for (std::span<const int> rest = rows_; !rest.empty();) {
    const int adapter = step_.adapter(rest.front());
    const std::span<const int> rows(rest.begin(), std::ranges::partition_point(rest, [&](int row) {
                                      return step_.adapter(row) == adapter;
                                    }));
    if (const program::LowRankUpdate* update = program::find_update(by.updates, adapter)) {
      terms_.push_back({&by, update, rows, shrunk, stride});
    }
    rest = rest.subspan(rows.size());
  }
  shrunk += std::int64_t{stride} * step_.rows();
}

LowRankProduct LowRankRunner::product_with(program::WeightId factor, Range panels) const {
  const program::Weight& weight = step_.program()[factor];
  return {.first_panel = step_.weights().panel(factor, panels.first),
          .panel_bytes = weight.panel_bytes(),
          .panels = panels.end - panels.first,
          .bits = weight.format.bits,
          .rank = weight.columns,
          .prefetch_bytes = kShrinkPrefetchBytes,
          .wide_panel_stride = program::kPanelRows};
}

void LowRankRunner::shrink(const MatMul& op) {
  terms_.clear();
  float* shrunk = shrunk_.data<float>();
  bool is_sorted = false;
  for_each_updated(op, [&](const Projection& by) {
    if (!std::exchange(is_sorted, true)) sort_rows();
    add_terms(by, shrunk);
  });
  items_.clear();
  for (const Term& term : terms_) {
    for (size_t first = 0; first < term.rows.size(); first += kShrinkItemRows) {
      items_.emplace_back(term).rows =
          term.rows.subspan(first, std::min<size_t>(kShrinkItemRows, term.rows.size() - first));
    }
  }
  const Rows in = step_.value(op.in);
  pool_.for_each(static_cast<int>(items_.size()), [&](int index, int /*thread*/) {
    const Term& item = items_[index];
    LowRankProduct job =
        product_with(item.update->a, {0, step_.program()[item.update->a].panels()});
    job.rows = item.rows;
    job.wide = in.data;
    job.wide_stride = in.stride;
    job.shrunk = item.shrunk;
    job.shrunk_stride = item.shrunk_stride;
    kernels_.shrink(job);
  });
}

// A call reads a few kilobytes of each adapter, too little for the processor to see a stream. So
// each product prefetches the next one's panels.
void LowRankRunner::expand(const Projection& by, Range panels, Range rows, float* sums) const {
  LowRankProduct job{};
  for (const Term& term : terms_) {
    if (term.by != &by) continue;
    const std::span<const int> own(std::ranges::lower_bound(term.rows, rows.first),
                                   std::ranges::lower_bound(term.rows, rows.end));
    if (own.empty()) continue;
    const LowRankProduct next = product_with(term.update->b, panels);
    job.prefetch_bytes = reinterpret_cast<std::intptr_t>(next.first_panel) -
                         reinterpret_cast<std::intptr_t>(job.first_panel);
    if (!job.rows.empty()) kernels_.expand(job);
    job = next;
    job.rows = own;
    job.first_row = rows.first;
    job.wide = sums;
    job.wide_stride = program::kPanelRows;
    job.wide_panel_stride = program::kPanelRows * (rows.end - rows.first);
    job.shrunk = term.shrunk;
    job.shrunk_stride = term.shrunk_stride;
  }
  if (!job.rows.empty()) kernels_.expand(job);
}

void LowRankRunner::expand_row(program::WeightId b, std::span<float> shrunk,
                               std::span<float> out) const {
  constexpr std::array kOnlyRow = {0};
  LowRankProduct job = product_with(b, {0, step_.program()[b].panels()});
  job.rows = kOnlyRow;
  job.wide = out.data();
  job.shrunk = shrunk.data();
  kernels_.expand(job);
}

}  // namespace plait::backend::cpu
