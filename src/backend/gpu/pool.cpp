#include "backend/gpu/pool.h"

#include <algorithm>

#include "backend/gpu/kernel_interface.h"
#include "base/error.h"
#include "base/units.h"

namespace plait::backend::gpu {
namespace {

constexpr std::int64_t kCopyListBytes = kGroupThreads * kWordBytes;
static_assert(1 + 2 * kMaxCopies <= kGroupThreads);
// One submission fills this much, which takes 100 ms even at 2.7 GB/s.
constexpr std::int64_t kMaxFillBytes = 256 * kMiB;

}  // namespace

PoolPlan::PoolPlan(const std::vector<Slot>& slots, int id_count, std::int64_t max_buffer_bytes,
                   std::int64_t preferred_bytes)
    : ids(id_count) {
  for (int slot = 0; slot < std::ssize(slots); ++slot) {
    const auto [units, unit_bytes] = slots[slot];
    const std::int64_t fitting = max_buffer_bytes / unit_bytes;
    max_ids = static_cast<int>(std::min<std::int64_t>(max_ids, fitting));
    bytes_each += units * unit_bytes;
    const std::int64_t wanted = std::min(fitting, preferred_bytes / unit_bytes);
    const auto step =
        static_cast<int>(std::clamp<std::int64_t>(wanted / std::max(ids, 1), 1, units));
    for (int first = 0; first < units; first += step) {
      parts.push_back({slot, first, std::min(step, units - first), unit_bytes});
    }
  }
}

std::int64_t PoolPlan::staging_bytes() const { return parts.empty() ? 0 : kCopyListBytes; }

Pool::Pool(Queue& queue, const PoolPlan& plan, std::string_view purpose) : queue_(queue) {
  if (plan.ids > plan.max_ids) {
    fail(
        "This GPU's buffers allow {} entries in {}, and {} are needed. Lower "
        "--max-total-sequence-length or --max-num-sequence, or use --device cpu.",
        format_count(plan.max_ids), purpose, format_count(plan.ids));
  }
  if (plan.parts.empty()) return;
  Device& device = queue.device();
  for (const PoolPlan::Part& part : plan.parts) {
    const std::int64_t bytes = part.unit_bytes * part.units * plan.ids;
    parts_.push_back({part, device.allocate(bytes, Memory::device, purpose)});
  }
  copies_.emplace(queue, kCopyListBytes, purpose);
  fill_with_zeros();
}

void Pool::fill_with_zeros() {
  std::vector<Command> fills;
  std::int64_t room = kMaxFillBytes;
  const auto submit = [&] {
    const auto recording = queue_.device().record(fills);
    queue_.submit(*recording);
    queue_.wait();
    fills.clear();
    room = kMaxFillBytes;
  };
  for (const Part& part : parts_) {
    for (std::int64_t done = 0; done < part.buffer->bytes();) {
      if (room == 0) submit();
      const std::int64_t bytes = std::min(part.buffer->bytes() - done, room);
      fills.emplace_back(Fill{{part.buffer.get(), done, bytes}});
      done += bytes;
      room -= bytes;
    }
  }
  submit();
}

std::span<const Pool::Part> Pool::parts(int slot) const {
  const auto first = std::ranges::lower_bound(parts_, slot, {}, &Part::slot);
  return {first, std::ranges::upper_bound(parts_, slot, {}, &Part::slot)};
}

Recordings Pool::record_copies() const {
  CommandWriter writer(queue_.device());
  for (const Part& part : parts_) {
    const auto vectors = static_cast<int>(part.units * part.unit_bytes / kVectorBytes);
    writer.add({.kernel = "copy",
                .reads = {copies_->range()},
                .writes = {whole(*part.buffer)},
                .parameters = parameters_of(CopyParameters{vectors}),
                .groups = {ceil_div(vectors, kGroupThreads), 1, 1}});
  }
  return writer.take();
}

void Pool::submit_copies(std::span<const PageCopy> copies) {
  while (!copies.empty() && !parts_.empty()) {
    if (copying_.empty()) copying_ = record_copies();
    const auto count = static_cast<int>(std::min<size_t>(copies.size(), kMaxCopies));
    const std::span<int> list = copies_->open<int>();
    list[0] = count;
    for (int at = 0; at < count; ++at) {
      list[1 + 2 * at] = copies[at].from;
      list[2 + 2 * at] = copies[at].to;
    }
    for (const auto& recording : copying_) queue_.submit(*recording);
    copies = copies.subspan(count);
  }
}

}  // namespace plait::backend::gpu
