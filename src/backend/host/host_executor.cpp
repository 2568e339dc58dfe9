#include "backend/host/host_executor.h"

#include <algorithm>
#include <cstring>

#include "backend/ranks/communicator.h"
#include "backend/recurrence.h"
#include "base/error.h"
#include "program/low_rank.h"
#include "program/panel.h"

namespace plait::backend {
namespace {
using program::Program;

constexpr std::int64_t kFloatBytes = sizeof(float);

std::int64_t body_bytes(const Program& program, const Capacity& capacity) {
  return kFloatBytes * program.body.floats_per_row * capacity.step_tokens;
}

std::int64_t head_bytes(const Program& program, const Capacity& capacity) {
  return kFloatBytes * program.output_stage.floats_per_row * capacity.picked_rows;
}

std::int64_t rotation_bytes(const Program& program, const Capacity& capacity) {
  return kFloatBytes * rotation_floats(program) * std::ssize(program.ropes) * capacity.step_tokens;
}

std::vector<std::int64_t> state_offsets(const Program& program) {
  std::vector<std::int64_t> offsets = {0};
  for (const program::Op& op : program.body.ops) {
    if (const auto* filter = std::get_if<program::Convolve>(&op)) {
      offsets.push_back(offsets.back() + history_rows(*filter) * program[filter->in].stride());
    } else if (const auto* rule = std::get_if<program::LinearAttention>(&op)) {
      offsets.push_back(offsets.back() + rule->shape.value_heads * StateLayout(*rule).floats);
    } else if (const auto* spill = std::get_if<program::Spill>(&op);
               spill != nullptr && spill->state_slot + 1 == std::ssize(offsets)) {
      offsets.push_back(offsets.back() + kPageTokens * program[spill->in].stride());
    }
  }
  return offsets;
}

// The highest page and the highest state that a step touches.
std::pair<PageId, PageId> highest_ids(const Batch& batch) {
  PageId page = kNoPage;
  PageId state = kNoPage;
  for (const Segment& segment : batch.segments) {
    for (const std::vector<PageId>& table : segment.page_tables) {
      for (const PageId id : table) page = std::max(page, id);
    }
    for (const StateSpan& span : segment.states) state = std::max(state, span.state);
  }
  for (const PageCopy& copy : batch.copies) page = std::max({page, copy.from, copy.to});
  for (const PageCopy& copy : batch.state_copies) state = std::max({state, copy.from, copy.to});
  return {page, state};
}

}  // namespace

std::int64_t HostExecutor::state_bytes(const Program& program) {
  return kFloatBytes * state_offsets(program).back();
}

std::int64_t HostExecutor::buffer_bytes(const Program& program, const Capacity& capacity) {
  return body_bytes(program, capacity) + head_bytes(program, capacity) +
         rotation_bytes(program, capacity) + capacity.step_tokens * std::int64_t{sizeof(Token)};
}

HostExecutor::HostExecutor(Program program, std::shared_ptr<const Weights> weights,
                           const Capacity& capacity, std::int64_t page_bytes)
    : program_(std::move(program)),
      weights_(std::dynamic_pointer_cast<const HostWeights>(std::move(weights))),
      capacity_(capacity),
      page_bytes_(page_bytes),
      cache_(page_bytes * capacity.pages, "the KV cache", Arena::Commit::on_demand),
      state_offsets_(state_offsets(program_)),
      states_(state_bytes(program_) * capacity.states, "recurrent states",
              Arena::Commit::on_demand),
      body_(body_bytes(program_, capacity), "activations"),
      head_(head_bytes(program_, capacity), "logits"),
      rotations_(rotation_bytes(program_, capacity), "rotary positions"),
      rotation_floats_(rotation_floats(program_)) {
  PLAIT_CHECK(weights_ != nullptr);
  tokens_.reserve(capacity.step_tokens);
  adapters_.reserve(capacity.step_tokens);
  picked_adapters_.reserve(capacity.picked_rows);
}

void HostExecutor::submit(const Batch& batch) {
  PLAIT_CHECK(std::ssize(batch.tokens) <= capacity_.step_tokens);
  batch_ = &batch;
  tokens_.clear();
  adapters_.clear();
  for (const Segment& segment : batch.segments) {
    for (int at = 0; at < segment.token_count; ++at) {
      tokens_.push_back({segment.first_position + at, &segment});
      adapters_.push_back(segment.adapter);
    }
  }
  PLAIT_CHECK(tokens_.size() == batch.tokens.size());

  const auto [last_page, last_state] = highest_ids(batch);
  cache_.commit((last_page + std::int64_t{1}) * page_bytes_);
  states_.commit((last_state + std::int64_t{1}) * kFloatBytes * state_offsets_.back());
  for (const PageCopy& copy : batch.copies) {
    std::memmove(page(copy.to), page(copy.from), page_bytes_);
  }
  for (const PageCopy& copy : batch.state_copies) {
    std::memmove(state(copy.to), state(copy.from), kFloatBytes * state_offsets_.back());
  }
  in_head_ = false;
  compute_rotations();
  run_ops(program_.pass(batch.pass));
}

void HostExecutor::pick(std::span<const int> rows) {
  PLAIT_CHECK(std::ssize(rows) <= capacity_.picked_rows);
  picked_rows_ = static_cast<int>(rows.size());
  for (const program::ValueId id : program_.carried) {
    const Rows from = body_value(id);
    const Rows to = head_value(id);
    for (int at = 0; at < picked_rows_; ++at) {
      PLAIT_CHECK(rows[at] >= 0 && rows[at] < std::ssize(tokens_));
      std::copy_n(from[rows[at]].data(), from.stride, to[at].data());
    }
  }
  picked_adapters_.clear();
  for (const int row : rows) picked_adapters_.push_back(adapters_[row]);
  in_head_ = true;
  run_ops(program_.output_stage.ops);
}

Rows HostExecutor::read(std::string_view output) {
  const program::Output& found = program_.output(output);
  return found.rows == program::Output::Rows::picked ? head_value(found.value)
                                                     : body_value(found.value);
}

std::int64_t HostExecutor::saved_bytes(PageKind kind) const {
  return kind == PageKind::kv ? page_bytes_ : kFloatBytes * state_offsets_.back();
}

std::byte* HostExecutor::committed(PageKind kind, PageId id) {
  Arena& pool = kind == PageKind::kv ? cache_ : states_;
  pool.commit((id + std::int64_t{1}) * saved_bytes(kind));
  return pool.data() + id * saved_bytes(kind);
}

void HostExecutor::save(PageKind kind, std::span<const SavedPage> pages) {
  for (const SavedPage& each : pages) {
    std::copy_n(committed(kind, each.id), saved_bytes(kind), each.bytes);
  }
}

void HostExecutor::restore(PageKind kind, std::span<const SavedPage> pages) {
  for (const SavedPage& each : pages) {
    std::copy_n(each.bytes, saved_bytes(kind), committed(kind, each.id));
  }
}

Rows HostExecutor::call(std::span<const program::Op> ops, int rows, const Rows& in) {
  PLAIT_CHECK(rows <= capacity_.step_tokens);
  tokens_.assign(rows, {});
  adapters_.assign(rows, kNoAdapter);
  in_head_ = false;
  copy_rows(in, std::get<program::Input>(ops.front()).out);
  run_ops(ops.subspan(1));
  return value(program::outputs_of(ops.back()).front());
}

float* HostExecutor::state(const Segment& segment, int position, int slot) const {
  return state(state_of(segment, position / kPageTokens)) + state_offsets_[slot];
}

// Values are spaced by the rows at hand, not by the capacity, so a small step stays in the cache.
Rows HostExecutor::body_value(program::ValueId id) const {
  const program::Value& value = program_[id];
  return {body_.data<float>() + value.body_offset * std::ssize(tokens_), value.width,
          value.stride()};
}

Rows HostExecutor::head_value(program::ValueId id) const {
  const program::Value& value = program_[id];
  return {head_.data<float>() + std::int64_t{value.output_offset} * picked_rows_, value.width,
          value.stride()};
}

std::span<float> HostExecutor::rotation_row(int rope, int row) const {
  return {rotations_.data<float>() + (rope * std::ssize(tokens_) + row) * rotation_floats_,
          static_cast<size_t>(rotation_floats_)};
}

Rotation HostExecutor::rotation(int rope, int row) const {
  const std::span<const float> floats = rotation_row(rope, row);
  const program::Rope& kind = program_.ropes[rope];
  return {floats.first(2 * kind.frequencies.size()), kind.interleaved, floats.back()};
}

void HostExecutor::compute_rotations() {
  const auto compute = [&](int row) {
    for (int index = 0; index < std::ssize(program_.ropes); ++index) {
      write_rotation(program_.ropes[index], *tokens_[row].segment, tokens_[row].position,
                     rotation_row(index, row));
    }
  };
  // Every pass computes them again, which is worth the threads.
  if (!program_.pass_ends.empty() && rotation_floats_ > 1) return for_each_row(compute);
  for (int row = 0; row < rows(); ++row) compute(row);
}

void HostExecutor::run_ops(std::span<const program::Op> ops) {
  if (rows() == 0) return;
  weights_->use([&] {
    for (const program::Op& op : ops) std::visit([this](const auto& each) { run(each); }, op);
  });
}

void HostExecutor::copy_rows(const Rows& from, program::ValueId to) const {
  const Rows out = value(to);
  for (int row = 0; row < rows(); ++row) {
    std::ranges::copy(from[row], out[row].begin());
    clear_padding(out, row);
  }
}

void HostExecutor::run(const program::Input& op) {
  const Rows out = value(op.out);
  PLAIT_CHECK(std::ssize(batch_->input) == std::int64_t{rows()} * out.width);
  for (int row = 0; row < rows(); ++row) {
    std::copy_n(&batch_->input[row * out[row].size()], out.width, out[row].data());
    clear_padding(out, row);
  }
}

void HostExecutor::run(const program::Embed& op) {
  const program::Weight& table = program_[op.table];
  const bool by_position = table.role == program::Weight::Role::positions;
  const Rows out = value(op.out);
  for_each_row([&](int row) {
    const int wanted = op.row.value_or(by_position ? tokens_[row].position : batch_->tokens[row]);
    PLAIT_CHECK(wanted >= 0 && wanted < std::max(table.rows, table.unsharded_size));
    const int index = wanted - table.shard_first;
    if (index < 0 || index >= table.rows) {
      std::ranges::fill(padded(out, row), 0.0F);
      return;
    }
    program::read_row(table.format, weights_->panel(op.table, index / program::kPanelRows),
                      index % program::kPanelRows, padded(out, row));
    if (const auto* update = program::find_update(op.updates, adapter(row))) {
      add_update(*update, index, padded(out, row));
    }
    clear_padding(out, row);
  });
}

void HostExecutor::add_update(const program::LowRankUpdate& update, int table_row,
                              std::span<float> out) {
  const program::Weight& a = program_[update.a];
  const std::byte* panel = weights_->panel(update.a, table_row / program::kPanelRows);
  const int lane = table_row % program::kPanelRows;
  std::array<float, program::kMaxLoraRank> shrunk{};
  for (int rank = 0; rank < a.columns; ++rank) {
    shrunk[rank] =
        program::low_rank_element(a, panel, lane, rank) * program::low_rank_scale(panel, lane);
  }
  expand_row(update.b, std::span(shrunk).first(a.columns), out);
}

void HostExecutor::run(const program::AllGather& op) {
  PLAIT_CHECK(capacity_.communicator != nullptr);
  capacity_.communicator->all_gather(op, rows(), value(op.in), value(op.out));
}

void HostExecutor::run(const program::Offload& op) {
  PLAIT_CHECK(capacity_.offloader != nullptr);
  copy_rows(capacity_.offloader->run(op, rows(), value(op.in)), op.out);
}

}  // namespace plait::backend
