#include "backend/cpu/low_rank_runner.h"

#include <algorithm>
#include <array>
#include <utility>

namespace plait::backend::cpu {
namespace {
using program::MatMul;
using program::Program;
using program::Projection;

constexpr int kMaxGroupRows = 16;  // A prompt's rows make several groups, for threads to divide.
constexpr int kFactorPrefetchBytes = 8192;
constexpr int kLineBytes = 64;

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
  return round_up(rank, kLineBytes / int{sizeof(float)});
}

void prefetch_bytes(const void* start, std::int64_t bytes) {
  for (std::int64_t at = 0; at < bytes; at += kLineBytes) {
    __builtin_prefetch(static_cast<const char*>(start) + at);
  }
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
      shrunk_(scratch_bytes(step.program(), capacity), "the adapters' activations") {
  for (const program::Stage* stage : {&step.program().body, &step.program().output_stage}) {
    for (const program::Op& op : stage->ops) {
      if (const auto* matmul = std::get_if<MatMul>(&op)) pack(*matmul);
    }
  }
}

void LowRankRunner::pack(const MatMul& op) {
  const Program& program = step_.program();
  int offset = 0;
  for_each_updated(op, [&](const Projection& by) {
    Updated updated{&by, program[by.updates[0].a].format.bits, offset, shrunk_stride(program, by),
                    std::vector<Factors>(by.updates.back().adapter + 1)};
    for (const program::LowRankUpdate& update : by.updates) {
      updated.factors[update.adapter] = {
          step_.weights().panel(update.a, 0), step_.weights().panel(update.b, 0),
          program[update.a].columns, static_cast<int>(program[update.a].panel_bytes())};
    }
    offset += updated.shrunk_stride;
    ops_[&op].push_back(std::move(updated));
  });
}

void LowRankRunner::group_rows() {
  bool is_same = std::ssize(adapters_) == step_.rows();
  for (int row = 0; is_same && row < step_.rows(); ++row) {
    is_same = adapters_[row] == step_.adapter(row);
  }
  if (is_same) return;
  adapters_.clear();
  rows_.clear();
  for (int row = 0; row < step_.rows(); ++row) {
    adapters_.push_back(step_.adapter(row));
    if (adapters_.back() != kNoAdapter) rows_.push_back(row);
  }
  std::ranges::sort(rows_, {}, [&](int row) { return std::pair(adapters_[row], row); });
  groups_.clear();
  for (const int& row : rows_) {
    if (groups_.empty() || groups_.back().adapter != adapters_[row] ||
        groups_.back().rows.size() == kMaxGroupRows) {
      groups_.push_back({adapters_[row], {&row, 1}});
    } else {
      groups_.back().rows = {groups_.back().rows.data(), &row + 1};
    }
  }
}

const LowRankRunner::Updated* LowRankRunner::find(const Projection& by) const {
  const auto found = std::ranges::find(current_, &by, &Updated::by);
  return found == current_.end() ? nullptr : &*found;
}

LowRankProduct LowRankRunner::product(const Updated& updated, const Group& group,
                                      Range rows) const {
  if (group.adapter >= std::ssize(updated.factors) || updated.factors[group.adapter].rank == 0 ||
      group.rows.back() < rows.first || group.rows.front() >= rows.end) {
    return {};
  }
  const Factors& factors = updated.factors[group.adapter];
  return {.panel_bytes = factors.panel_bytes,
          .bits = updated.bits,
          .rank = factors.rank,
          .prefetch_bytes = kFactorPrefetchBytes,
          .rows = {std::ranges::lower_bound(group.rows, rows.first),
                   std::ranges::lower_bound(group.rows, rows.end)},
          .first_row = rows.first,
          .shrunk = shrunk_.data<float>() + std::int64_t{updated.shrunk_offset} * step_.rows(),
          .shrunk_stride = updated.shrunk_stride};
}

// The As of an op lie in the order of these items, so a thread that takes a stretch of them reads
// one stream.
void LowRankRunner::shrink(const MatMul& op) {
  if (ops_.empty()) return;
  group_rows();
  const auto found = groups_.empty() ? ops_.end() : ops_.find(&op);
  current_ = found == ops_.end() ? std::span<const Updated>() : found->second;
  const Rows in = step_.value(op.in);
  const auto groups = static_cast<int>(groups_.size());
  const int items = static_cast<int>(current_.size()) * groups;
  const int stretches =
      std::min(items, std::max(pool_.threads(), static_cast<int>(rows_.size()) / kMaxGroupRows));
  pool_.for_each(stretches, [&](int stretch, int /*thread*/) {
    for (int item = items * stretch / stretches; item < items * (stretch + 1) / stretches; ++item) {
      const Updated& updated = current_[item / groups];
      const Group& group = groups_[item % groups];
      LowRankProduct job = product(updated, group, {0, step_.rows()});
      if (job.rows.empty()) continue;
      job.first_panel = updated.factors[group.adapter].a;
      job.panels = in.stride / program::kPanelRows;
      job.wide = in.data;
      job.wide_stride = in.stride;
      job.wide_panel_stride = program::kPanelRows;
      kernels_.shrink(job);
    }
  });
}

void LowRankRunner::prefetch(const Projection& by, Range panels, Range rows) const {
  const Updated* updated = find(by);
  if (updated == nullptr) return;
  for (const Group& group : groups_) {
    const LowRankProduct job = product(*updated, group, rows);
    if (job.rows.empty()) continue;
    prefetch_bytes(job.shrunk + rows.first * job.shrunk_stride,
                   (rows.end - rows.first) * job.shrunk_stride * std::int64_t{sizeof(float)});
    return prefetch_bytes(updated->factors[group.adapter].b + panels.first * job.panel_bytes,
                          (panels.end - panels.first) * job.panel_bytes);
  }
}

// A call reads a few kilobytes of each adapter, too little for the processor to see a stream. So
// each product prefetches the next one's panels.
void LowRankRunner::expand(const Projection& by, Range panels, Range rows, float* sums) const {
  const Updated* updated = find(by);
  if (updated == nullptr) return;
  LowRankProduct job{};
  for (const Group& group : groups_) {
    LowRankProduct next = product(*updated, group, rows);
    if (next.rows.empty()) continue;
    next.first_panel = updated->factors[group.adapter].b + panels.first * next.panel_bytes;
    next.panels = panels.end - panels.first;
    next.prefetch_bytes = next.panels * next.panel_bytes;
    next.wide = sums;
    next.wide_stride = program::kPanelRows;
    next.wide_panel_stride = program::kPanelRows * (rows.end - rows.first);
    if (!job.rows.empty()) {
      job.prefetch_bytes = next.first_panel - job.first_panel;
      kernels_.expand(job);
    }
    job = next;
  }
  if (!job.rows.empty()) kernels_.expand(job);
}

void LowRankRunner::expand_row(program::WeightId b, std::span<float> shrunk,
                               std::span<float> out) const {
  constexpr std::array kOnlyRow = {0};
  const program::Weight& weight = step_.program()[b];
  kernels_.expand({.first_panel = step_.weights().panel(b, 0),
                   .panel_bytes = weight.panel_bytes(),
                   .panels = weight.panels(),
                   .bits = weight.format.bits,
                   .rank = weight.columns,
                   .prefetch_bytes = kFactorPrefetchBytes,
                   .rows = kOnlyRow,
                   .wide = out.data(),
                   .wide_panel_stride = program::kPanelRows,
                   .shrunk = shrunk.data()});
}

}  // namespace plait::backend::cpu
