#include "base/machine.h"

#include <emscripten/heap.h>
#include <emscripten/threading.h>
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>

#include "base/topology.h"
#include "base/web/block_cache.h"
#include "base/web/host.h"

namespace plait {
namespace {

Host& known_host() {
  static Host host{emscripten_num_logical_cores(), emscripten_get_heap_max()};
  return host;
}

}  // namespace

void set_host(const Host& host) { known_host() = host; }

std::vector<int> allowed_cpus() {
  std::vector<int> cpus(std::max(1, known_host().threads));
  std::iota(cpus.begin(), cpus.end(), 0);
  return cpus;
}

void confine_to_cpus(std::span<const int> /*cpus*/) {}

std::string host_name() { return "localhost"; }
std::string boot_id() { return ""; }
bool has_arm_dot_product() { return false; }
bool has_arm_i8mm() { return false; }
std::string cpu_model() { return "WebAssembly"; }
bool may_have_gpu() { return true; }

Topology read_topology(std::span<const int> cpus) {
  Topology topology;
  for (const int id : cpus) topology.cpus.push_back({id, id});
  return topology;
}

// The memory never shrinks, so what is free is the heap's holes and the room above it. A share is
// held back for the holes that nothing fits in.
std::optional<FreeMemory> free_memory() {
  const std::int64_t capacity = known_host().memory_bytes;
  const std::int64_t heap_end = reinterpret_cast<std::uintptr_t>(::sbrk(0));
  const std::int64_t holes = static_cast<size_t>(::mallinfo().fordblks);
  const std::int64_t free = capacity - heap_end + holes - capacity / 16 - block_cache_room();
  return FreeMemory{std::max<std::int64_t>(free, 0), "WebAssembly's memory"};
}

}  // namespace plait
