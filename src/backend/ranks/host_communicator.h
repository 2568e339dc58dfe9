// Runs AllGather ops in main memory, over a transport.
#pragma once
#include <vector>

#include "backend/ranks/communicator.h"
#include "backend/ranks/transport.h"
#include "base/thread_pool.h"

namespace plait::backend {

// Each rank sends its shard straight to every other, which takes the fewest bytes and one hop.
class HostCommunicator final : public Communicator {
 public:
  static std::int64_t scratch_bytes(const program::Program& program, const Capacity& capacity);

  HostCommunicator(Transport& transport, ThreadPool& pool) : transport_(transport), pool_(pool) {}

  void make_room_for(const program::Program& program, const Capacity& capacity);
  void all_gather(const program::AllGather& op, int rows, const Rows& in, const Rows& out) override;

 private:
  void exchange(const program::AllGather& op, int rows, const float* own);
  void assemble(const program::AllGather& op, int row, std::span<float> out) const;

  Transport& transport_;
  ThreadPool& pool_;
  std::vector<float> scratch_;
  std::vector<const float*> shards_;  // These point to each rank's rows of the current round.
  std::vector<Transport::Outgoing> sends_;
  std::vector<Transport::Incoming> receives_;
};

}  // namespace plait::backend
