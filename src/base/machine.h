// How much of the machine this process may use.
#pragma once
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace plait {

std::vector<int> allowed_cpus();  // The CPUs of the affinity mask. There is at least one.

// Applies to the calling thread, and to those that it starts later. The system may ignore it.
void confine_to_cpus(std::span<const int> cpus);

std::string host_name();
std::string boot_id();  // Tells machines of one name apart. It may be empty.

bool has_arm_dot_product();  // On Arm, only the operating system can tell.
bool has_arm_i8mm();
std::string cpu_model();  // Tells kinds of CPU apart. It is not meant to be shown.

// Whether the system has a GPU at all, found without loading a driver, which costs time and memory.
bool may_have_gpu();

// Gives one thread for each physical core among `cpus`, up to the cgroup's quota, and at least one.
// Slow cores count only if they far outnumber the fast ones.
int usable_threads(std::span<const int> cpus);

// Sorts `cpus` by NUMA node, divides them into `count` parts with equally many physical cores, and
// gives part `index`. On a single node it gives them all, since the system spreads threads well.
std::vector<int> numa_partition(std::span<const int> cpus, int index, int count);

// Gives each of `threads` threads the CPUs of one NUMA node, in proportion to the nodes' cores.
// Consecutive threads share a node. On a single node it gives nothing.
std::vector<std::vector<int>> numa_homes(std::span<const int> cpus, int threads);

struct FreeMemory {
  std::int64_t bytes;
  std::string limit;  // Names the limit that leaves only this much, such as "ulimit -v", if any.
};

// What can be taken without swapping, or passing a cgroup's or a ulimit's limit. The page cache
// counts as free. Gives nothing if the system does not say.
std::optional<FreeMemory> free_memory();

}  // namespace plait
