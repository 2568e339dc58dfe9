#include "backend/ranks/shard_backend.h"

#include <algorithm>

#include "base/digest.h"
#include "base/error.h"
#include "program/shard.h"
#include "program/shard_source.h"

namespace plait::backend {
namespace {
using program::Program;

// Rank 0 reads a batch's input and images where its caller has them. The others need a copy.
std::int64_t input_copy_bytes(const Program& program, const Capacity& capacity) {
  std::int64_t floats = program.image_width();
  for (const program::Op& op : program.body.ops) {
    if (const auto* input = std::get_if<program::Input>(&op)) floats += program[input->out].width;
  }
  return std::int64_t{sizeof(float)} * floats * capacity.step_tokens;
}

}  // namespace

std::uint64_t digest_of(const Program& program) {
  Digest digest;
  for (const program::Weight& weight : program.weights) {
    const program::WeightFormat& format = weight.format;
    digest.add(weight.tensor.name);
    digest.add(weight.rows, weight.columns, format.bits, format.super_block, format.group,
               format.has_sub_scales, format.has_offset, format.wide_scales,
               static_cast<int>(format.sub_scale_type), static_cast<int>(format.lattice));
    digest.add_bytes(std::as_bytes(std::span(format.codebook)));
  }
  for (const program::Value& value : program.values) digest.add(value.width);
  for (const program::Output& output : program.outputs) digest.add(output.name);
  for (const program::CacheGroup& group : program.cache.groups) {
    digest.add(group.window.size, group.window.is_chunked, group.window.sink_tokens, group.key_size,
               group.value_size, group.heads);
  }
  digest.add(program.body.ops.size(), program.output_stage.ops.size());
  return digest.value();
}

ShardBackend::ShardBackend(std::unique_ptr<Backend> inner, int ranks)
    : inner_(std::move(inner)), ranks_(ranks) {}

ShardBackend::ShardBackend(std::unique_ptr<Backend> inner, Transport& transport, ThreadPool& pool)
    : inner_(std::move(inner)),
      rank_(transport.rank()),
      ranks_(transport.ranks()),
      communicator_(std::in_place, transport, pool) {}

std::string ShardBackend::description() const {
  return fmt::format("{}, as one of {} ranks", inner_->description(), ranks_);
}

Roofline ShardBackend::measure_roofline(std::int64_t spare_bytes) {
  return inner_->measure_roofline(spare_bytes);
}

const std::vector<Program>& ShardBackend::shards_of(const Program& program) const {
  std::vector<Program>& shards = planned_[digest_of(program)];
  for (int rank = static_cast<int>(shards.size()); rank < ranks_; ++rank) {
    shards.push_back(program::shard(program, rank, ranks_));
  }
  return shards;
}

Footprint ShardBackend::footprint(const Program& program, const Capacity& capacity) const {
  Footprint sum{};
  for (const Footprint& each : footprints(program, capacity)) {
    sum.weights_bytes += each.weights_bytes;
    sum.buffers_bytes += each.buffers_bytes;
    sum.page_bytes += each.page_bytes;
    sum.state_bytes += each.state_bytes;
    sum.max_pages = std::min(sum.max_pages, each.max_pages);
    sum.max_states = std::min(sum.max_states, each.max_states);
  }
  return sum;
}

std::vector<Footprint> ShardBackend::footprints(const Program& program,
                                                const Capacity& capacity) const {
  std::vector<Footprint> all;
  for (const Program& shard : shards_of(program)) {
    std::vector<Footprint> own = inner_->footprints(shard, capacity);
    own[0].buffers_bytes += HostCommunicator::scratch_bytes(shard, capacity);
    if (!all.empty()) own[0].buffers_bytes += input_copy_bytes(program, capacity);
    if (!all.empty() && capacity.saves_pages) {  // A page goes to rank 0 through a buffer.
      const std::int64_t page = own.back().page_bytes + own.back().state_bytes;
      own[0].buffers_bytes += std::max(page, own[0].page_bytes + own[0].state_bytes);
    }
    all.insert(all.end(), own.begin(), own.end());
  }
  return all;
}

std::shared_ptr<const Weights> ShardBackend::load(const Program& program,
                                                  const program::WeightSource& source,
                                                  const LoadOptions& options) {
  PLAIT_CHECK(communicator_.has_value());
  planned_.clear();
  return inner_->load(program::shard(program, rank_, ranks_), program::ShardSource(source),
                      options);
}

std::unique_ptr<Executor> ShardBackend::bind(const Program& program,
                                             std::shared_ptr<const Weights> weights,
                                             const Capacity& capacity) {
  PLAIT_CHECK(communicator_.has_value());
  const Program shard = program::shard(program, rank_, ranks_);
  communicator_->make_room_for(shard, capacity);
  Capacity connected = capacity;
  connected.communicator = &*communicator_;
  return inner_->bind(shard, std::move(weights), connected);
}

}  // namespace plait::backend
