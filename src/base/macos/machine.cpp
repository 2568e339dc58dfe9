#include "base/machine.h"

#include <mach/mach.h>
#include <sys/sysctl.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "base/topology.h"

namespace plait {
namespace {

int system_number(const char* name) {  // It is 0 if the system has no such entry.
  int number = 0;
  size_t size = sizeof number;
  ::sysctlbyname(name, &number, &size, nullptr, 0);
  return number;
}

std::string system_text(const char* name) {
  std::array<char, 256> text{};
  size_t size = text.size() - 1;
  ::sysctlbyname(name, text.data(), &size, nullptr, 0);
  return text.data();
}

}  // namespace

// macOS has no affinity masks.
std::vector<int> allowed_cpus() {
  std::vector<int> cpus(std::max(1, system_number("hw.logicalcpu")));
  std::iota(cpus.begin(), cpus.end(), 0);
  return cpus;
}

void confine_to_cpus(std::span<const int> /*cpus*/) {}

std::string boot_id() { return system_text("kern.bootsessionuuid"); }

bool has_arm_dot_product() { return system_number("hw.optional.arm.FEAT_DotProd") != 0; }

bool has_arm_i8mm() { return system_number("hw.optional.arm.FEAT_I8MM") != 0; }

std::string cpu_model() { return system_text("machdep.cpu.brand_string"); }

bool may_have_gpu() { return true; }

// Only counts are known, so the fast cores are taken to be the first.
Topology read_topology(std::span<const int> cpus) {
  const int threads_per_core =
      std::max(1, system_number("hw.logicalcpu") / std::max(1, system_number("hw.physicalcpu")));
  const int fast_cpus = system_number("hw.perflevel0.logicalcpu");
  Topology topology;
  for (const int id : cpus) {
    Cpu& cpu = topology.cpus.emplace_back(Cpu{id, id / threads_per_core});
    if (fast_cpus > 0 && id >= fast_cpus) cpu.speed = Cpu::kEfficiencyCoreSpeed;
  }
  return topology;
}

std::optional<FreeMemory> free_memory() {
  static const mach_port_t host = ::mach_host_self();
  vm_statistics64_data_t pages{};
  mach_msg_type_number_t size = HOST_VM_INFO64_COUNT;
  if (::host_statistics64(host, HOST_VM_INFO64, reinterpret_cast<host_info64_t>(&pages), &size) !=
      KERN_SUCCESS) {
    return std::nullopt;
  }
  // Speculative pages count both as free and as external, which is the page cache.
  const std::int64_t available = std::int64_t{pages.free_count} - pages.speculative_count +
                                 pages.external_page_count + pages.purgeable_count;
  return FreeMemory{available * static_cast<std::int64_t>(vm_kernel_page_size), ""};
}

}  // namespace plait
