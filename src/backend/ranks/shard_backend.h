// The tensor-parallel back end: it runs one rank's shard of a model on a back end of any kind.
#pragma once
#include <map>
#include <memory>
#include <optional>

#include "backend/ranks/host_communicator.h"

namespace plait::backend {

// The digest is equal for programs of one shape with the same weights in the same formats.
std::uint64_t digest_of(const program::Program& program);

// It takes unsharded programs and sources. Its executors work only while those of all the other
// ranks are given the same calls, and only rank 0's can be read.
class ShardBackend : public Backend {
 public:
  // This one serves memory plans. It can neither load nor bind.
  ShardBackend(std::unique_ptr<Backend> inner, int ranks);
  // `transport` and `pool` must outlive it.
  ShardBackend(std::unique_ptr<Backend> inner, Transport& transport, ThreadPool& pool);

  std::string description() const override;
  Backend* of_this_rank() const override { return inner_.get(); }
  Roofline measure_roofline(std::int64_t spare_bytes) override;
  Footprint footprint(const program::Program& program, const Capacity& capacity) const override;
  std::vector<Footprint> footprints(const program::Program& program,
                                    const Capacity& capacity) const override;
  std::shared_ptr<const Weights> load(const program::Program& program,
                                      const program::WeightSource& source,
                                      const LoadOptions& options) override;
  std::unique_ptr<Executor> bind(const program::Program& program,
                                 std::shared_ptr<const Weights> weights,
                                 const Capacity& capacity) override;

 private:
  const std::vector<program::Program>& shards_of(const program::Program& program) const;

  std::unique_ptr<Backend> inner_;
  int rank_ = 0;
  int ranks_;
  std::optional<HostCommunicator> communicator_;
  // The shards are cached by digest, because the planner asks about one program a hundred times.
  mutable std::map<std::uint64_t, std::vector<program::Program>> planned_;
};

}  // namespace plait::backend
