// Finds the best tokens of picked rows on the GPU, so that the rows need not come back.
#pragma once
#include <map>
#include <vector>

#include "backend/gpu/workspace.h"

namespace plait::backend::gpu {

class TopKRunner {
 public:
  TopKRunner(Workspace& space, const Capacity& capacity);
  static std::int64_t staging_bytes(const program::Program& program, const ExecutorPlan& plan);

  // Waits for all that was submitted.
  std::span<const TopK> run(program::ValueId logits, std::span<const TopKRequest> requests);

 private:
  struct Scored {
    Candidate candidate;
    float score;
  };

  const Recordings& recordings(program::ValueId logits, int requests);
  void write(std::span<const TopKRequest> requests);
  TopK merge(const TopKParameters& shape, int index, int count);

  Workspace& space_;
  int at_once_;
  Outbox requests_;
  std::unique_ptr<Buffer> records_;
  std::map<std::pair<program::ValueId, int>, Recordings> recordings_;
  std::vector<Scored> scored_;
  std::vector<Candidate> candidates_;  // It never reallocates, since the lists point into it.
  std::vector<TopK> lists_;
};

}  // namespace plait::backend::gpu
