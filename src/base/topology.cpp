#include "base/topology.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/machine.h"

namespace plait {

int Topology::usable_threads() const {
  std::map<std::int64_t, std::int64_t> cores;
  for (const Cpu& cpu : cpus) cores[cpu.core] = cpu.speed;
  std::vector<std::int64_t> speeds;
  for (const auto& [core, speed] : cores) speeds.push_back(speed);
  std::ranges::sort(speeds, std::greater());
  const auto max_threads = std::min<std::int64_t>(std::ssize(speeds), quota.value_or(INT64_MAX));
  // A job ends with its slowest thread, so n cores are worth n of their slowest. That speed counts
  // twice, because slow cores add no memory bandwidth and should join only for a clear gain.
  const auto worth = [&](int count) { return count * speeds[count - 1] * speeds[count - 1]; };
  int best = 1;
  for (int count = 2; count <= max_threads; ++count) {
    if (worth(count) > worth(best)) best = count;
  }
  return best;
}

std::vector<int> Topology::numa_partition(int index, int count) const {
  std::map<std::pair<std::int64_t, std::int64_t>, std::vector<int>> cores;
  std::vector<int> all;
  for (const Cpu& cpu : cpus) {
    cores[{cpu.node, cpu.core}].push_back(cpu.id);
    all.push_back(cpu.id);
  }
  if (std::ssize(cores) < count || cores.begin()->first.first == cores.rbegin()->first.first) {
    return all;
  }
  std::vector<int> part;
  std::int64_t place = 0;
  for (const auto& [key, siblings] : cores) {
    if (place++ * count / std::ssize(cores) != index) continue;
    part.insert(part.end(), siblings.begin(), siblings.end());
  }
  return part;
}

std::vector<std::vector<int>> Topology::numa_homes(int threads) const {
  std::map<std::int64_t, std::vector<int>> nodes;
  std::set<std::pair<std::int64_t, std::int64_t>> cores;
  for (const Cpu& cpu : cpus) {
    nodes[cpu.node].push_back(cpu.id);
    cores.insert({cpu.node, cpu.core});
  }
  std::vector<std::vector<int>> homes;
  for (int thread = 0; nodes.size() > 1 && thread < threads; ++thread) {
    homes.push_back(nodes[std::next(cores.begin(), std::ssize(cores) * thread / threads)->first]);
  }
  return homes;
}

int usable_threads(std::span<const int> cpus) { return read_topology(cpus).usable_threads(); }

std::vector<int> numa_partition(std::span<const int> cpus, int index, int count) {
  return read_topology(cpus).numa_partition(index, count);
}

std::vector<std::vector<int>> numa_homes(std::span<const int> cpus, int threads) {
  return read_topology(cpus).numa_homes(threads);
}

}  // namespace plait
