#include "backend/gpu/transfers.h"

#include <algorithm>
#include <cstring>

#include "backend/gpu/step_table.h"

namespace plait::backend::gpu {
namespace {

std::int64_t outbox_bytes(const ExecutorPlan& plan) {
  return std::max(plan.body.upload_bytes, plan.output_stage.upload_bytes);
}

std::int64_t inbox_bytes(const ExecutorPlan& plan) {
  return std::max(plan.body.readback_bytes, plan.output_stage.readback_bytes);
}

}  // namespace

Transfers::Transfers(Workspace& space) : queue_(space.queue) {
  if (const std::int64_t bytes = outbox_bytes(space.plan); bytes > 0) {
    outbox_.emplace(queue_, bytes, "inputs");
  }
  if (const std::int64_t bytes = inbox_bytes(space.plan); bytes > 0) {
    inbox_ = queue_.device().allocate(bytes, Memory::readback, "outputs");
  }
}

std::int64_t Transfers::staging_bytes(const ExecutorPlan& plan) {
  return outbox_bytes(plan) + inbox_bytes(plan);
}

void Transfers::submit_copy(const Range& from, const Range& to, std::int64_t bytes) {
  std::unique_ptr<Recording>& recording =
      copies_[{from.buffer, from.offset, to.buffer, to.offset, bytes}];
  if (!recording) {
    const Command copy = Copy{{from.buffer, from.offset, bytes}, {to.buffer, to.offset, bytes}};
    recording = queue_.device().record({&copy, 1});
  }
  queue_.submit(*recording);
}

void Transfers::upload(const float* from, int stride, int rows, const StageBuffers& stage,
                       program::ValueId id) {
  const program::Value& value = stage.program[id];
  const int chunk_rows = stage.plan.chunk_rows;
  for (int chunk = 0; chunk * chunk_rows < rows; ++chunk) {
    const int count = std::min(rows - chunk * chunk_rows, chunk_rows);
    float* to = outbox_->open<float>().data();
    for (int row = 0; row < count; ++row, from += stride) {
      to = std::fill_n(std::copy_n(from, value.width, to), value.stride() - value.width, 0.0F);
    }
    submit_copy(outbox_->range(), stage.value(id, chunk),
                kWordBytes * value.stride() * rows_class(count, chunk_rows));
  }
}

void Transfers::download(const StageBuffers& stage, program::ValueId id, int rows, const Rows& to) {
  const std::int64_t row_bytes = kWordBytes * to.stride;
  const int chunk_rows = stage.plan.chunk_rows;
  for (int chunk = 0; chunk * chunk_rows < rows; ++chunk) {
    const int count = std::min(rows - chunk * chunk_rows, chunk_rows);
    submit_copy(stage.value(id, chunk), whole(*inbox_), row_bytes * rows_class(count, chunk_rows));
    queue_.wait();
    std::memcpy(to[chunk * chunk_rows].data(), inbox_->host(), row_bytes * count);
  }
}

void Transfers::download_some(const StageBuffers& stage, program::ValueId id,
                              std::span<const int> rows, const Rows& to) {
  const std::int64_t row_bytes = kWordBytes * to.stride;
  const int chunk_rows = stage.plan.chunk_rows;
  while (!rows.empty()) {
    const int chunk = rows.front() / chunk_rows;
    const std::span<const int> own(rows.begin(),
                                   std::ranges::lower_bound(rows, (chunk + 1) * chunk_rows));
    const Range all = stage.value(id, chunk);
    for (const int row : own) {
      const std::int64_t offset = row % chunk_rows * row_bytes;
      submit_copy({all.buffer, all.offset + offset}, {inbox_.get(), offset}, row_bytes);
    }
    queue_.wait();
    for (const int row : own) {
      std::memcpy(to[row].data(), inbox_->host() + row % chunk_rows * row_bytes, row_bytes);
    }
    rows = rows.subspan(own.size());
  }
}

}  // namespace plait::backend::gpu
