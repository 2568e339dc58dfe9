#include "backend/ranks/share_backend.h"

#include <algorithm>

#include "base/digest.h"
#include "base/error.h"
#include "program/shard.h"
#include "program/share_source.h"

namespace plait::backend {
namespace {
using program::Program;

// Rank 0 reads a batch's input where its caller has it. The others need a copy.
std::int64_t input_copy_bytes(const Program& program, const Capacity& capacity) {
  for (const program::Op& op : program.body.ops) {
    if (const auto* input = std::get_if<program::Input>(&op)) {
      return std::int64_t{sizeof(float)} * program[input->out].width * capacity.step_tokens;
    }
  }
  return 0;
}

}  // namespace

std::uint64_t digest_of(const Program& program) {
  Digest digest;
  for (const program::Weight& weight : program.weights) {
    const program::WeightFormat& format = weight.format;
    digest.add(weight.tensor.name);
    digest.add(weight.rows, weight.columns, format.bits, format.span, format.group,
               format.has_multipliers, format.has_offset, format.wide_scales);
  }
  for (const program::Value& value : program.values) digest.add(value.width);
  for (const program::Output& output : program.outputs) digest.add(output.name);
  for (const int window : program.cache.group_windows) digest.add(window);
  digest.add(program.body.ops.size(), program.head.ops.size(), program.cache.kv_heads);
  return digest.value();
}

ShareBackend::ShareBackend(std::unique_ptr<Backend> inner, int ranks)
    : inner_(std::move(inner)), ranks_(ranks) {}

ShareBackend::ShareBackend(std::unique_ptr<Backend> inner, Transport& transport, ThreadPool& pool)
    : inner_(std::move(inner)),
      rank_(transport.rank()),
      ranks_(transport.ranks()),
      joiner_(std::in_place, transport, pool) {}

std::string ShareBackend::description() const {
  return fmt::format("{}, as one of {} ranks", inner_->description(), ranks_);
}

Roofline ShareBackend::measure_roofline(std::int64_t spare_bytes) {
  return inner_->measure_roofline(spare_bytes);
}

const std::vector<Program>& ShareBackend::shards_of(const Program& program) const {
  std::vector<Program>& shards = planned_[digest_of(program)];
  for (int rank = static_cast<int>(shards.size()); rank < ranks_; ++rank) {
    shards.push_back(program::shard(program, rank, ranks_));
  }
  return shards;
}

Footprint ShareBackend::footprint(const Program& program, const Capacity& capacity) const {
  Footprint sum{};
  for (const Footprint& each : footprints(program, capacity)) {
    sum.weights_bytes += each.weights_bytes;
    sum.buffers_bytes += each.buffers_bytes;
    sum.page_bytes += each.page_bytes;
    sum.state_bytes += each.state_bytes;
    sum.most_pages = std::min(sum.most_pages, each.most_pages);
    sum.most_states = std::min(sum.most_states, each.most_states);
  }
  return sum;
}

std::vector<Footprint> ShareBackend::footprints(const Program& program,
                                                const Capacity& capacity) const {
  std::vector<Footprint> all;
  for (const Program& shard : shards_of(program)) {
    std::vector<Footprint> own = inner_->footprints(shard, capacity);
    own[0].buffers_bytes += Joiner::scratch_bytes(shard, capacity);
    if (!all.empty()) own[0].buffers_bytes += input_copy_bytes(shard, capacity);
    all.insert(all.end(), own.begin(), own.end());
  }
  return all;
}

std::shared_ptr<const Weights> ShareBackend::load(const Program& program,
                                                  const program::WeightSource& source,
                                                  const Progress& progress) {
  PLAIT_CHECK(joiner_.has_value());
  planned_.clear();
  return inner_->load(program::shard(program, rank_, ranks_), program::ShareSource(source),
                      progress);
}

std::unique_ptr<Executor> ShareBackend::bind(const Program& program,
                                             std::shared_ptr<const Weights> weights,
                                             const Capacity& capacity) {
  PLAIT_CHECK(joiner_.has_value());
  const Program shard = program::shard(program, rank_, ranks_);
  joiner_->make_room_for(shard, capacity);
  Capacity joined = capacity;
  joined.peers = &*joiner_;
  return inner_->bind(shard, std::move(weights), joined);
}

}  // namespace plait::backend
