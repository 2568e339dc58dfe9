#include "backend/ranks/host_communicator.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/units.h"

namespace plait::backend {
namespace {
using program::AllGather;

// A long step is joined in rounds, which stay in the cache and do not hold up a sign of life.
constexpr std::int64_t kRoundFloats = 2 * kMiB / sizeof(float);

int run_floats(const AllGather::Columns& held) {
  return round_up(held.count, program::kBlockColumns);
}

// Of one row of every rank's piece.
std::int64_t traded_floats(const AllGather& op) {
  std::int64_t floats = 0;
  for (const AllGather::Columns& held : op.shards)
    floats += std::int64_t{op.repeats} * run_floats(held);
  return floats;
}

int round_rows(const AllGather& op) {
  return static_cast<int>(std::max<std::int64_t>(1, kRoundFloats / traded_floats(op)));
}

float overlay(float one, float other) {
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(one) |
                              std::bit_cast<std::uint32_t>(other));
}

}  // namespace

std::int64_t HostCommunicator::scratch_bytes(const program::Program& program,
                                             const Capacity& capacity) {
  std::int64_t most = 0;
  for (const auto& [stage, rows] : {std::pair{&program.body, capacity.step_tokens},
                                    std::pair{&program.output_stage, capacity.picked_rows}}) {
    for (const program::Op& each : stage->ops) {
      const auto* op = std::get_if<AllGather>(&each);
      if (op) most = std::max(most, std::min(rows, round_rows(*op)) * traded_floats(*op));
    }
  }
  return most * std::int64_t{sizeof(float)};
}

void HostCommunicator::make_room_for(const program::Program& program, const Capacity& capacity) {
  const size_t floats = scratch_bytes(program, capacity) / sizeof(float);
  if (floats > scratch_.size()) scratch_ = std::vector<float>(floats);
}

void HostCommunicator::all_gather(const AllGather& op, int rows, const Rows& in, const Rows& out) {
  constexpr int kRowsPerItem = 4;
  PLAIT_CHECK(in.stride == op.repeats * run_floats(op.shards[transport_.rank()]));
  const auto padded_row = [&](int row) {
    return std::span(out[row].data(), static_cast<size_t>(out.stride));
  };
  const int step = round_rows(op);
  for (int first = 0; first < rows; first += step) {
    const int count = std::min(step, rows - first);
    trade(op, count, in[first].data());
    pool_.for_each(ceil_div(count, kRowsPerItem), [&](int item, int /*thread*/) {
      for (int row = item * kRowsPerItem; row < std::min(count, (item + 1) * kRowsPerItem); ++row) {
        assemble(op, row, padded_row(first + row));
      }
    });
  }
}

void HostCommunicator::trade(const AllGather& op, int rows, const float* own) {
  const int self = transport_.rank();
  const int ranks = transport_.ranks();
  const auto floats_of = [&](int rank) {
    return static_cast<size_t>(rows) * op.repeats * run_floats(op.shards[rank]);
  };
  sends_.clear();
  receipts_.clear();
  pieces_.assign(ranks, own);
  std::span<float> room = scratch_;
  // Each starts with its neighbour, so that no rank is sent to by all at once.
  for (int distance = 1; distance < ranks; ++distance) {
    const int other = (self + distance) % ranks;
    if (!op.root_only || other == 0) {
      sends_.push_back({other, std::as_bytes(std::span(own, floats_of(self)))});
    }
    if (op.root_only && self != 0) continue;
    PLAIT_CHECK(floats_of(other) <= room.size());
    pieces_[other] = room.data();
    receipts_.push_back({other, std::as_writable_bytes(room.first(floats_of(other)))});
    room = room.subspan(floats_of(other));
  }
  transport_.exchange(sends_, receipts_);
}

void HostCommunicator::assemble(const AllGather& op, int row, std::span<float> out) const {
  if (op.root_only && transport_.rank() != 0) {
    std::ranges::fill(out, 0.0F);
    return;
  }
  const size_t out_floats = out.size() / op.repeats;
  const int width = op.shards.back().first + op.shards.back().count;
  for (int run = 0; run < op.repeats; ++run) {
    const std::span<float> joined = out.subspan(run * out_floats, out_floats);
    for (size_t rank = 0; rank < op.shards.size(); ++rank) {
      const AllGather::Columns& held = op.shards[rank];
      const float* piece =
          pieces_[rank] + (std::int64_t{row} * op.repeats + run) * run_floats(held);
      float* place = &joined[held.first];
      if (op.merges_lookups && rank > 0) {
        std::transform(piece, piece + held.count, place, place, overlay);
      } else {
        std::copy_n(piece, held.count, place);
      }
    }
    std::ranges::fill(joined.subspan(width), 0.0F);
  }
}

}  // namespace plait::backend
