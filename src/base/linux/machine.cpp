#include "base/machine.h"

#include <sched.h>
#include <sys/auxv.h>

#include <algorithm>
#include <numeric>
#include <set>
#include <thread>

#include "base/linux/system_files.h"
#include "base/strings.h"

namespace plait {

std::vector<int> allowed_cpus() {
  std::vector<int> cpus;
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) == 0) {
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &mask)) cpus.push_back(cpu);
    }
  }
  if (cpus.empty()) {
    cpus.resize(std::max(1U, std::thread::hardware_concurrency()));
    std::iota(cpus.begin(), cpus.end(), 0);
  }
  return cpus;
}

void confine_to_cpus(std::span<const int> cpus) {
  cpu_set_t mask;
  CPU_ZERO(&mask);
  for (const int cpu : cpus) CPU_SET(cpu, &mask);
  sched_setaffinity(0, sizeof mask, &mask);
}

std::string boot_id() { return read_or_empty("/proc/sys/kernel/random/boot_id"); }

bool has_arm_dot_product() {
#ifdef __aarch64__
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}

bool has_arm_i8mm() {
#ifdef __aarch64__
  constexpr unsigned long kI8mm = 1 << 13;  // HWCAP2_I8MM, which older headers lack.
  return (getauxval(AT_HWCAP2) & kI8mm) != 0;
#else
  return false;
#endif
}

// x86 names its model, and Arm numbers each kind of core.
std::string cpu_model() {
  const std::string text = read_or_empty("/proc/cpuinfo");
  std::set<std::string_view> kinds;
  for (const std::string_view line : split(text, '\n')) {
    if (line.starts_with("model name") || line.starts_with("CPU part")) kinds.insert(line);
  }
  std::string model;
  for (const std::string_view kind : kinds) model.append(model.empty() ? "" : ",").append(kind);
  return model;
}

bool may_have_gpu() { return may_have_gpu("/"); }

Topology read_topology(std::span<const int> cpus) { return read_topology(cpus, "/"); }

std::optional<FreeMemory> free_memory() { return free_memory("/"); }

}  // namespace plait
