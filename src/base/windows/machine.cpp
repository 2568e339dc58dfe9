#include "base/machine.h"

#include <algorithm>
#include <array>

#include "base/topology.h"
#include "base/windows/win32.h"

namespace plait {
namespace {

// A CPU's id is its place in its processor group, after 64 for each group before that.
constexpr int kGroupCpus = 64;

bool is_among(const GROUP_AFFINITY& set, int cpu) {
  return set.Group == cpu / kGroupCpus && (set.Mask >> cpu % kGroupCpus & 1) != 0;
}

// A higher class is faster. MinGW's headers do not name this field.
int efficiency_class(const PROCESSOR_RELATIONSHIP& core) {
  return reinterpret_cast<const BYTE*>(&core)[1];
}

template <class Visit>
void visit_processors(LOGICAL_PROCESSOR_RELATIONSHIP kind, Visit visit) {
  using Entry = SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX;
  DWORD bytes = 0;
  ::GetLogicalProcessorInformationEx(kind, nullptr, &bytes);
  std::vector<std::byte> buffer(bytes);
  if (!::GetLogicalProcessorInformationEx(kind, reinterpret_cast<Entry*>(buffer.data()), &bytes)) {
    return;
  }
  for (DWORD at = 0; at < bytes;) {
    const Entry& entry = *reinterpret_cast<const Entry*>(&buffer[at]);
    visit(entry);
    at += entry.Size;
  }
}

std::string registry_text(const wchar_t* key, const wchar_t* name) {
  std::array<wchar_t, 256> text{};
  DWORD bytes = sizeof text;
  const LSTATUS error =
      ::RegGetValueW(HKEY_LOCAL_MACHINE, key, name, RRF_RT_REG_SZ, nullptr, text.data(), &bytes);
  return error == ERROR_SUCCESS ? from_wide(text.data()) : "";
}

}  // namespace

std::vector<int> allowed_cpus() {
  DWORD_PTR own_mask = 0;
  DWORD_PTR system_mask = 0;
  ::GetProcessAffinityMask(::GetCurrentProcess(), &own_mask, &system_mask);
  GROUP_AFFINITY allowed{};
  ::GetThreadGroupAffinity(::GetCurrentThread(), &allowed);
  allowed.Mask = own_mask;
  std::vector<int> cpus;
  visit_processors(RelationProcessorCore, [&](const auto& entry) {
    const GROUP_AFFINITY& core = entry.Processor.GroupMask[0];
    for (int cpu = core.Group * kGroupCpus; cpu < (core.Group + 1) * kGroupCpus; ++cpu) {
      if (is_among(core, cpu) && (own_mask == system_mask || is_among(allowed, cpu))) {
        cpus.push_back(cpu);
      }
    }
  });
  if (cpus.empty()) cpus.push_back(0);
  std::ranges::sort(cpus);
  return cpus;
}

// Threads do not inherit a mask, and only ranks need this, which Windows lacks.
void confine_to_cpus(std::span<const int> /*cpus*/) {}

std::string host_name() {
  std::array<wchar_t, 256> name{};
  DWORD size = name.size();
  ::GetComputerNameExW(ComputerNameDnsHostname, name.data(), &size);
  return from_wide(name.data());
}

std::string boot_id() { return ""; }

bool has_arm_dot_product() {
  constexpr DWORD kDotProduct = 43;  // PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE
  return ::IsProcessorFeaturePresent(kDotProduct) != 0;
}

bool has_arm_i8mm() { return false; }  // No package is built for Windows on Arm.

std::string cpu_model() {
  return registry_text(LR"(HARDWARE\DESCRIPTION\System\CentralProcessor\0)",
                       L"ProcessorNameString");
}

bool may_have_gpu() { return true; }

Topology read_topology(std::span<const int> cpus) {
  Topology topology;
  for (const int id : cpus) topology.cpus.push_back({id, id});
  int fastest_class = 0;
  visit_processors(RelationProcessorCore, [&](const auto& entry) {
    fastest_class = std::max(fastest_class, efficiency_class(entry.Processor));
  });
  std::int64_t core = 0;
  visit_processors(RelationProcessorCore, [&](const auto& entry) {
    for (Cpu& cpu : topology.cpus) {
      if (!is_among(entry.Processor.GroupMask[0], cpu.id)) continue;
      cpu.core = core;
      if (efficiency_class(entry.Processor) < fastest_class) cpu.speed = Cpu::kEfficiencyCoreSpeed;
    }
    ++core;
  });
  visit_processors(RelationNumaNode, [&](const auto& entry) {
    for (Cpu& cpu : topology.cpus) {
      if (is_among(entry.NumaNode.GroupMask, cpu.id)) cpu.node = entry.NumaNode.NodeNumber;
    }
  });
  return topology;
}

std::optional<FreeMemory> free_memory() {
  MEMORYSTATUSEX status{};
  status.dwLength = sizeof status;
  if (!::GlobalMemoryStatusEx(&status)) return std::nullopt;
  // This is what the process may still commit, within the machine's limit and its job's.
  if (status.ullAvailPageFile < status.ullAvailPhys) {
    return FreeMemory{static_cast<std::int64_t>(status.ullAvailPageFile), "the commit limit"};
  }
  return FreeMemory{static_cast<std::int64_t>(status.ullAvailPhys), ""};
}

}  // namespace plait
