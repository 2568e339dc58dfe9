// Finds the best tokens of picked rows on the GPU, so that the rows need not come back.
#pragma once
#include <functional>
#include <map>
#include <vector>

#include "backend/gpu/workspace.h"

namespace plait::backend::gpu {

class TopKRunner {
 public:
  TopKRunner(Workspace& space, const Capacity& capacity);
  static void add_footprint(const program::Program& program, const ExecutorPlan& plan,
                            Footprint& sum);

  // Waits for all that was submitted before. With `meanwhile`, tokens are drawn too, and it is
  // called before the last wait, to submit work that uses them.
  std::span<const TopK> run(program::ValueId logits, std::span<const TopKRequest> requests,
                            const std::function<void()>& meanwhile = {});
  void warm_up(program::ValueId logits);

 private:
  struct Scored {
    Candidate candidate;
    float score;
  };

  const Recordings& recordings(program::ValueId logits, int requests);
  void write(std::span<const TopKRequest> requests, int first_draw, bool draws);
  TopK merge(const TopKParameters& shape, int index, int count);

  Workspace& space_;
  int at_once_;
  Outbox staged_requests_;
  std::unique_ptr<Buffer> requests_;
  std::unique_ptr<Buffer> records_;
  std::unique_ptr<Buffer> inbox_;
  std::map<std::pair<program::ValueId, int>, Recordings> recordings_;
  std::vector<Scored> scored_;
  std::vector<Candidate> candidates_;  // It never reallocates, since the lists point into it.
  std::vector<TopK> lists_;
};

}  // namespace plait::backend::gpu
