// How a machine's CPUs are arranged, which each platform reports, and the choices made from that.
#pragma once
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace plait {

struct Cpu {
  static constexpr std::int64_t kFullSpeed = 1024;
  static constexpr std::int64_t kEfficiencyCoreSpeed = kFullSpeed / 2;  // If none is stated.

  int id;
  std::int64_t core;  // CPUs of one physical core have the same number.
  std::int64_t node = 0;
  std::int64_t speed = kFullSpeed;
};

struct Topology {
  std::vector<Cpu> cpus;
  std::optional<std::int64_t> quota;  // The CPUs' worth of time that this process may use.

  // base/machine.h describes these.
  int usable_threads() const;
  std::vector<int> numa_partition(int index, int count) const;
  std::vector<std::vector<int>> numa_homes(int threads) const;
};

Topology read_topology(std::span<const int> cpus);

}  // namespace plait
