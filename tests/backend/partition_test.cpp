// How matmuls are divided among threads. A simulation stands in for a machine with many cores.
#include "backend/host/partition.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <numeric>
#include <queue>
#include <random>

#include "backend/cpu/read_pattern.h"
#include "backend/cpu/tiling.h"
#include "base/topology.h"
#include "program/builder.h"
#include "program/compile.h"

namespace plait::backend {
namespace {
using program::MatMul;

constexpr int kManyThreads = 64;

// The matmuls of a layer of Llama 3.1 8B, and its output layer.
program::Program llama_matmuls() {
  program::Builder model;
  const program::ValueId x = model.input(4096);
  const program::ValueId query = model.linear(x, 4096, {"query"});
  const program::ValueId key = model.linear(x, 1024, {"key"});
  const program::ValueId value = model.linear(x, 1024, {"value"});
  const program::ValueId mixed =
      model.linear(model.attention(query, key, value, {32, 8, 128, 1}), 4096, {"out"});
  const program::ValueId gate = model.linear(mixed, 14336, {"gate"});
  const program::ValueId up = model.linear(mixed, 14336, {"up"});
  const program::ValueId inner =
      model.multiply(up, model.activate(gate, program::Activation::silu));
  model.output("out", model.linear(model.linear(inner, 4096, {"down"}), 128256, {"head"}));
  return program::compile(std::move(model).finish());
}

// Two nodes of 32 cores with two CPUs each, numbered as Linux does.
std::vector<int> nodes_of_threads() {
  Topology machine;
  for (int id = 0; id < 128; ++id) machine.cpus.push_back({id, id % 64, id % 64 / 32});
  std::vector<int> nodes;
  for (const std::vector<int>& home : machine.numa_homes(kManyThreads)) {
    EXPECT_EQ(home.size(), 64);
    nodes.push_back(static_cast<int>(machine.cpus[home[0]].node));
  }
  return nodes;
}

// Threads claim their items in the order of simulated time. Their speeds differ by up to a tenth,
// and a panel on the other node takes them 1.6 times as long.
class Simulation {
 public:
  Simulation(int rows, double speed_of_one) : rows_(rows) {
    std::minstd_rand random(1);
    for (double& speed : speeds_) speed = 1 - static_cast<double>(random() % 100) / 1000;
    speeds_[5] = speed_of_one;
    for (const program::Stage* stage : {&program_.body, &program_.output_stage}) {
      for (const program::Op& op : stage->ops) {
        if (const auto* matmul = std::get_if<MatMul>(&op)) run(*matmul);
      }
    }
  }

  // Compares the time with that of a perfect division, all on the right nodes.
  double efficiency() const { return work_ / std::reduce(speeds_.begin(), speeds_.end()) / time_; }
  double local_share() const { return local_work_ / work_; }

 private:
  struct Panel {
    int node;
    double work;
  };

  std::vector<Panel> panels_of(const MatMul& op) const {
    std::vector<Panel> panels;
    for (const MatMul::Part& part : op.parts) {
      const program::Weight& weight = program_[part.main.weight];
      const PanelOrder order = panel_orders(program_)[static_cast<size_t>(part.main.weight)];
      for (int panel = 0, thread = 0; panel < weight.panels(); ++panel) {
        while (order.first_of(thread + 1, kManyThreads) <= panel) ++thread;
        panels.push_back({nodes_.at(thread), weight.columns * (part.factor ? 2.0 : 1.0)});
      }
    }
    return panels;
  }

  void run(const MatMul& op) {
    const std::vector<Panel> panels = panels_of(op);
    const cpu::MatMulItems items(static_cast<int>(panels.size()), rows_, kManyThreads, false);
    WorkShares shares(kManyThreads);
    shares.deal(items.count());
    using Event = std::pair<double, int>;
    std::priority_queue<Event, std::vector<Event>, std::greater<>> idle;
    for (int thread = 0; thread < kManyThreads; ++thread) idle.push({time_, thread});
    std::vector<int> visits(panels.size() * items.chunks);
    for (; !idle.empty(); idle.pop()) {
      auto [time, thread] = idle.top();
      time_ = time;
      const std::optional<int> item = shares.claim(thread);
      if (!item) continue;
      const cpu::Range range = items.panels_of(*item);
      for (int panel = range.first; panel < range.end; ++panel) {
        const bool is_local = panels[panel].node == nodes_[thread];
        work_ += panels[panel].work;
        local_work_ += is_local ? panels[panel].work : 0;
        time += panels[panel].work * (is_local ? 1 : 1.6) / speeds_[thread];
        ++visits[panel * items.chunks + items.chunk_of(*item)];
      }
      idle.push({time + 1, thread});  // A claim takes a moment, even of an empty item.
    }
    EXPECT_THAT(visits, testing::Each(1));
  }

  const program::Program program_ = llama_matmuls();
  const std::vector<int> nodes_ = nodes_of_threads();
  const int rows_;
  std::array<double, kManyThreads> speeds_{};
  double time_ = 0;
  double work_ = 0;
  double local_work_ = 0;
};

TEST(Partition, SixtyFourThreadsOnTwoNodesStayBusyAndReadTheirOwnMemory) {
  for (const int rows : {1, 16, 512}) {
    const Simulation even(rows, 1);
    EXPECT_GT(even.efficiency(), 0.9) << rows;
    EXPECT_GT(even.local_share(), 0.97) << rows;
    // One thread shares its core with another program. Fixed shares would halve the speed.
    const Simulation uneven(rows, 0.5);
    EXPECT_GT(uneven.efficiency(), 0.8) << rows;
    EXPECT_GT(uneven.local_share(), 0.97) << rows;
  }
}

TEST(Partition, RealThreadsTakeEachItemOnce) {
  ThreadPool pool(5);
  WorkShares shares(pool.threads());
  for (const int items : {0, 1, 4, 5, 7, 3000}) {
    std::vector<std::atomic<int>> visits(items);
    shares.for_each(pool, items, [&](int item) { ++visits[item]; });
    EXPECT_EQ(std::count(visits.begin(), visits.end(), 1), items);
  }
}

TEST(ReadPattern, FollowsTheFasterWayThroughNoiseAndChange) {
  cpu::ReadPattern pattern;
  std::minstd_rand random(1);
  for (const bool several_are_faster : {true, false, true}) {
    int slow_steps = 0;
    for (int step = 0; step < 1000; ++step) {
      const int rows = 1 + step / 7 % 3;
      pattern.start();
      const bool is_slow = pattern.side_by_side() != several_are_faster;
      pattern.finish(rows, rows * ((is_slow ? 125 : 100) + static_cast<double>(random() % 40)));
      slow_steps += pattern.side_by_side() != several_are_faster;
    }
    EXPECT_LT(slow_steps, 80) << several_are_faster;
  }
}

}  // namespace
}  // namespace plait::backend
