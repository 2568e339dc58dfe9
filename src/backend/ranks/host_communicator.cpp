#include "backend/ranks/host_communicator.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/units.h"

namespace plait::backend {
namespace {
using program::AllGather;

// A long step is gathered in rounds, which stay in the CPU's cache and do not delay a heartbeat.
constexpr std::int64_t kRoundFloats = 2 * kMiB / sizeof(float);

int padded_floats(const AllGather::Columns& columns) {
  return round_up(columns.count, program::kBlockColumns);
}

// Returns the floats in one row of all ranks' shards.
std::int64_t exchanged_floats(const AllGather& op) {
  std::int64_t floats = 0;
  for (const AllGather::Columns& columns : op.shards)
    floats += std::int64_t{op.repeats} * padded_floats(columns);
  return floats;
}

int round_rows(const AllGather& op) {
  return static_cast<int>(std::max<std::int64_t>(1, kRoundFloats / exchanged_floats(op)));
}

float bitwise_or(float one, float other) {
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(one) |
                              std::bit_cast<std::uint32_t>(other));
}

}  // namespace

std::int64_t HostCommunicator::scratch_bytes(const program::Program& program,
                                             const Capacity& capacity) {
  std::int64_t maximum = 0;
  for (const auto& [stage, rows] : {std::pair{&program.body, capacity.step_tokens},
                                    std::pair{&program.output_stage, capacity.picked_rows}}) {
    for (const program::Op& each : stage->ops) {
      const auto* op = std::get_if<AllGather>(&each);
      if (op) maximum = std::max(maximum, std::min(rows, round_rows(*op)) * exchanged_floats(*op));
    }
  }
  return maximum * std::int64_t{sizeof(float)};
}

void HostCommunicator::make_room_for(const program::Program& program, const Capacity& capacity) {
  const size_t floats = scratch_bytes(program, capacity) / sizeof(float);
  if (floats > scratch_.size()) scratch_ = std::vector<float>(floats);
}

void HostCommunicator::all_gather(const AllGather& op, int rows, const Rows& in, const Rows& out) {
  constexpr int kRowsPerItem = 4;
  PLAIT_CHECK(in.stride == op.repeats * padded_floats(op.shards[transport_.rank()]));
  const auto padded_row = [&](int row) {
    return std::span(out[row].data(), static_cast<size_t>(out.stride));
  };
  const int step = round_rows(op);
  for (int first = 0; first < rows; first += step) {
    const int count = std::min(step, rows - first);
    exchange(op, count, in[first].data());
    pool_.for_each(ceil_div(count, kRowsPerItem), [&](int item, int /*thread*/) {
      for (int row = item * kRowsPerItem; row < std::min(count, (item + 1) * kRowsPerItem); ++row) {
        assemble(op, row, padded_row(first + row));
      }
    });
  }
}

void HostCommunicator::exchange(const AllGather& op, int rows, const float* own) {
  const int self = transport_.rank();
  const int ranks = transport_.ranks();
  const auto floats_of = [&](int rank) {
    return static_cast<size_t>(rows) * op.repeats * padded_floats(op.shards[rank]);
  };
  sends_.clear();
  receives_.clear();
  shards_.assign(ranks, own);
  std::span<float> room = scratch_;
  // Each rank starts with its neighbour, so that no rank gets all the messages at once.
  for (int distance = 1; distance < ranks; ++distance) {
    const int other = (self + distance) % ranks;
    if (!op.root_only || other == 0) {
      sends_.push_back({other, std::as_bytes(std::span(own, floats_of(self)))});
    }
    if (op.root_only && self != 0) continue;
    PLAIT_CHECK(floats_of(other) <= room.size());
    shards_[other] = room.data();
    receives_.push_back({other, std::as_writable_bytes(room.first(floats_of(other)))});
    room = room.subspan(floats_of(other));
  }
  transport_.exchange(sends_, receives_);
}

void HostCommunicator::assemble(const AllGather& op, int row, std::span<float> out) const {
  if (op.root_only && transport_.rank() != 0) {
    std::ranges::fill(out, 0.0F);
    return;
  }
  const size_t out_floats = out.size() / op.repeats;
  const int width = op.shards.back().first + op.shards.back().count;
  for (int repeat = 0; repeat < op.repeats; ++repeat) {
    const std::span<float> gathered = out.subspan(repeat * out_floats, out_floats);
    for (size_t rank = 0; rank < op.shards.size(); ++rank) {
      const AllGather::Columns& columns = op.shards[rank];
      const float* shard =
          shards_[rank] + (std::int64_t{row} * op.repeats + repeat) * padded_floats(columns);
      float* place = &gathered[columns.first];
      if (op.merges_lookups && rank > 0) {
        std::transform(shard, shard + columns.count, place, place, bitwise_or);
      } else {
        std::copy_n(shard, columns.count, place);
      }
    }
    std::ranges::fill(gathered.subspan(width), 0.0F);
  }
}

}  // namespace plait::backend
