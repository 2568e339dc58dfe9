// The ranks of a job, as one of them sees them.
#pragma once
#include <functional>
#include <string>
#include <vector>

#include "backend/ranks/transport.h"
#include "engine/device/device.h"
#include "engine/ranks/message.h"

namespace plait::engine {

// The memory plan allows each process this much for MPI's libraries, and for its buffers for the
// other ranks.
inline constexpr std::int64_t kTransportBytes = std::int64_t{32} << 20;

// Returns the free memory of a machine, divided among its ranks, or else a lower --memory-limit.
Budget budget_among(int ranks, const EngineConfig& config);

// All ranks must construct one at the same time, and call its collective methods in the same order.
class ProcessGroup {
 public:
  // Throws, on every rank, if their builds differ. Confines this thread to this rank's CPUs.
  ProcessGroup(backend::Transport& transport, EngineConfig config);

  backend::Transport& transport() const { return transport_; }
  const EngineConfig& config() const { return config_; }  // It has this rank's threads.
  LocalRank local_rank() const { return local_rank_; }
  Budget budget() const { return budget_among(ranks_here_, config_); }
  const std::string& name(int rank) const { return names_[rank]; }  // "rank 1 (process 7 on b)"

  // Every rank must call it. If `work` throws on any rank, this throws on all of them.
  void collectively(const std::function<void()>& work) const;

  // Every rank must call it. Returns the first rank whose digest differs from rank 0's, or 0.
  int first_to_differ(std::uint64_t digest) const;

 private:
  void find_local_rank();

  backend::Transport& transport_;
  EngineConfig config_;
  LocalRank local_rank_ = {0, 0};
  int ranks_here_ = 0;  // Counts the ranks on this machine.
  std::vector<std::string> names_;
};

}  // namespace plait::engine
