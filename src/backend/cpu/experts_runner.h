// Runs Experts ops: groups the tokens by expert, so that a step reads only the chosen experts.
#pragma once
#include <vector>

#include "backend/cpu/kernels.h"
#include "backend/cpu/read_pattern.h"
#include "backend/host/host_executor.h"
#include "backend/host/partition.h"
#include "backend/host/routing.h"
#include "base/arena.h"
#include "base/thread_pool.h"

namespace plait::backend::cpu {

class ExpertsRunner {
 public:
  static std::int64_t scratch_bytes(const program::Program& program, const Capacity& capacity);

  ExpertsRunner(const HostExecutor& step, const Capacity& capacity, const Kernels& kernels,
                const ReadPattern& pattern, ThreadPool& pool);

  void run(const program::Experts& op);

 private:
  class Operand;
  struct Sizes;

  // The assignment of one token to one of its experts.
  struct Assignment {
    int row;
    int turn;  // The expert's index among the token's top k.
    float routing_weight;
  };

  // Assignments to one expert that go through the kernels together, and their place in operands_.
  struct Group {
    const program::Experts::Expert* expert;
    std::span<const Assignment> assignments;
    std::byte* operands;
  };

  struct Operands;

  ExpertsRunner(const HostExecutor& step, const Sizes& sizes, const Kernels& kernels,
                const ReadPattern& pattern, ThreadPool& pool);

  void choose_experts();
  void make_groups();
  Operands operands_of(const Group& group) const;
  std::span<float> between_phases(const Assignment& assignment) const;
  void gather(const Group& group) const;
  static void weigh_sums(const Group& group, std::span<float> sums);
  void gate_up(const Group& group, Range panels) const;
  void add_results(const Group& group, Range panels) const;
  void gate_up_all();
  void add_all_results() const;

  const HostExecutor& step_;
  const Kernels& kernels_;
  const ReadPattern& pattern_;
  ThreadPool& pool_;
  WorkShares shares_;
  Arena operands_;
  std::vector<Choice> choices_;          // These are in the order of rows.
  std::vector<Assignment> assignments_;  // These are sorted by expert.
  std::vector<int> cursors_;             // Each expert has an index into assignments_.
  std::vector<Group> groups_;            // These are sorted by expert.
  const program::Experts* op_ = nullptr;
};

}  // namespace plait::backend::cpu
