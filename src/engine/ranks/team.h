// The ranks of a job, as one of them sees them.
#pragma once
#include <functional>
#include <string>
#include <vector>

#include "backend/ranks/transport.h"
#include "engine/device/device.h"
#include "engine/ranks/message.h"

namespace plait::engine {

// What Open MPI takes in each process: its libraries, and buffers for the other ranks.
inline constexpr std::int64_t kTransportBytes = std::int64_t{32} << 20;

// The free memory of a machine, divided among its ranks, or else a lower --memory-limit.
Budget budget_among(int ranks, const EngineConfig& config);

// All ranks must make one together, and call its collective methods in the same order.
class Team {
 public:
  // Throws, on every rank, if their builds differ. Confines this thread to its share of the CPUs.
  Team(backend::Transport& transport, EngineConfig config);

  backend::Transport& transport() const { return transport_; }
  const EngineConfig& config() const { return config_; }  // With this rank's threads.
  LocalRank local_rank() const { return local_rank_; }
  Budget budget() const { return budget_among(ranks_here_, config_); }
  const std::string& name(int rank) const { return names_[rank]; }  // "rank 1 (process 7 on b)"

  // Collective. If `work` throws on any rank, so does this on all of them.
  void together(const std::function<void()>& work) const;

  // Collective. The first rank whose digest is not rank 0's, or 0.
  int first_to_differ(std::uint64_t digest) const;

 private:
  void take_seat();

  backend::Transport& transport_;
  EngineConfig config_;
  LocalRank local_rank_ = {0, 0};
  int ranks_here_ = 0;  // On this machine.
  std::vector<std::string> names_;
};

}  // namespace plait::engine
