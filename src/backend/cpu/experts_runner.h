// Runs Experts ops: groups the tokens by expert, so that a step reads only the chosen experts.
#pragma once
#include <vector>

#include "backend/cpu/kernels.h"
#include "backend/host/host_executor.h"
#include "backend/host/routing.h"
#include "base/arena.h"
#include "base/thread_pool.h"

namespace plait::backend::cpu {

class ExpertsRunner {
 public:
  static std::int64_t scratch_bytes(const program::Program& program, const Capacity& capacity);

  ExpertsRunner(const HostExecutor& step, const Capacity& capacity, const Kernels& kernels,
                ThreadPool& pool);

  void run(const program::Experts& op);

 private:
  class Operand;
  struct Sizes;

  // A token's turn at one of its experts.
  struct Visit {
    int row;
    int turn;  // Among the token's.
    float share;
  };

  // Visits to one expert that go through the kernels together, and their place in operands_.
  struct Group {
    const program::Experts::Expert* network;
    std::span<const Visit> visits;
    std::byte* operands;
  };

  struct Operands;

  ExpertsRunner(const HostExecutor& step, const Sizes& sizes, const Kernels& kernels,
                ThreadPool& pool);

  void choose_experts();
  void make_groups();
  Operands operands_of(const Group& group) const;
  std::span<float> between_halves(const Visit& visit) const;
  void gather(const Group& group) const;
  void expand(const Group& group, Range panels) const;
  void add_results(const Group& group, Range panels) const;
  void expand_all() const;
  void add_all_results() const;

  const HostExecutor& step_;
  const Kernels& kernels_;
  ThreadPool& pool_;
  Arena operands_;
  std::vector<Choice> choices_;  // By row.
  std::vector<Visit> visits_;    // By expert.
  std::vector<int> cursors_;     // For each expert, into visits_.
  std::vector<Group> groups_;    // By expert.
  const program::Experts* op_ = nullptr;
};

}  // namespace plait::backend::cpu
