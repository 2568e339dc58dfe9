#include "base/linux/system_files.h"

#include <algorithm>
#include <charconv>
#include <map>

#include "base/error.h"
#include "base/file.h"
#include "base/strings.h"
#include "base/units.h"

namespace plait {
namespace {

namespace fs = std::filesystem;

bool lists(std::string_view comma_list, std::string_view name) {
  return std::ranges::count(split(comma_list, ','), name) > 0;
}

// Gives nothing for "max", "unlimited" and -1, which all mean that there is no limit.
std::optional<std::int64_t> leading_number(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  std::int64_t number = -1;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number < 0 ? std::nullopt : std::optional(number);
}

std::optional<std::int64_t> number_in(const fs::path& path) {
  return leading_number(read_or_empty(path));
}

std::optional<std::int64_t> number_after(std::string_view text, std::string_view key) {
  for (const std::string_view line : split(text, '\n')) {
    if (line.starts_with(key)) return leading_number(line.substr(key.size()));
  }
  return std::nullopt;
}

// Finds this process's group under a cgroup v1 controller, or under v2 if `controller` is empty.
std::optional<fs::path> own_cgroup(std::string_view memberships, std::string_view controller) {
  for (const std::string_view line : split(memberships, '\n')) {
    const auto fields = split(line, ':');
    if (fields.size() >= 3 && lists(fields[1], controller)) {
      return line.substr(fields[0].size() + fields[1].size() + 2);
    }
  }
  return std::nullopt;
}

// The folders of this process's groups and of their ancestors, whose limits all apply.
std::vector<fs::path> cgroup_folders(const fs::path& root, std::string_view controller) {
  const std::string memberships = read_or_empty(root / "proc/self/cgroup");
  const std::string mounts = read_or_empty(root / "proc/self/mountinfo");
  std::vector<fs::path> folders;
  for (const std::string_view line : split(mounts, '\n')) {
    // ID PARENT DEVICE ROOT MOUNT_POINT OPTIONS... - TYPE SOURCE CONTROLLERS
    const auto fields = split(line, ' ');
    if (fields.size() < 10) continue;
    const std::string_view type = fields[fields.size() - 3];
    if (type != "cgroup2" && !(type == "cgroup" && lists(fields.back(), controller))) continue;
    const auto group = own_cgroup(memberships, type == "cgroup2" ? "" : controller);
    if (!group) continue;

    // A container often has only its own group mounted.
    folders.push_back(root / fs::path(fields[4]).relative_path());
    for (const fs::path& part : group->lexically_relative(fields[3])) {
      if (part == "." || part == "..") break;
      folders.push_back(folders.back() / part);
    }
  }
  return folders;
}

std::optional<std::int64_t> cpu_quota(const fs::path& folder) {
  const std::string both = read_or_empty(folder / "cpu.max");
  const auto quota = both.empty() ? number_in(folder / "cpu.cfs_quota_us") : leading_number(both);
  const auto period = both.empty() ? number_in(folder / "cpu.cfs_period_us")
                                   : leading_number(split(both, ' ').back());
  if (!quota || period <= 0) return std::nullopt;
  // This rounds down, because when one thread is throttled, all the others wait for it.
  return *quota / *period;
}

std::optional<std::int64_t> memory_headroom(const fs::path& folder) {
  const std::string stat = read_or_empty(folder / "memory.stat");
  // In cgroup v1, this is the only sign of a limit on an ancestor that is not mounted.
  std::optional<std::int64_t> limit = number_after(stat, "hierarchical_memory_limit ");
  for (const char* file : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
    const auto bytes = number_in(folder / file);
    if (bytes && (!limit || bytes < limit)) limit = bytes;
  }
  if (!limit) return std::nullopt;

  const auto current = number_in(folder / "memory.current");
  std::int64_t used = current ? *current : number_in(folder / "memory.usage_in_bytes").value_or(0);
  for (const std::string key : {"active_file ", "inactive_file "}) {
    used -= number_after(stat, current ? key : "total_" + key).value_or(0);
  }
  return *limit - std::clamp<std::int64_t>(used, 0, *limit);
}

// A ulimit counts what is reserved, not what is resident. So it must also leave room for the stacks
// of the threads that start after the memory is planned.
std::optional<std::int64_t> ulimit_headroom(const fs::path& root, std::string_view limit_key,
                                            std::string_view usage_key) {
  constexpr int kLaterThreads = 6;
  const std::string limits = read_or_empty(root / "proc/self/limits");
  const auto limit = number_after(limits, limit_key);
  if (!limit) return std::nullopt;
  const auto used_kib = number_after(read_or_empty(root / "proc/self/status"), usage_key);
  const std::int64_t stack = number_after(limits, "Max stack size").value_or(8 * kMiB);
  return std::max<std::int64_t>(*limit - used_kib.value_or(0) * kKiB - kLaterThreads * stack, 0);
}

// `ranges` is a list such as "0-3,8".
bool lists_cpu(std::string_view ranges, int cpu) {
  return std::ranges::any_of(split(ranges, ','), [&](std::string_view range) {
    const auto first = leading_number(range);
    return first && first <= cpu && cpu <= leading_number(split(range, '-').back());
  });
}

// Gives each NUMA node's list of CPUs.
std::map<std::int64_t, std::string> numa_nodes(const fs::path& root) {
  std::map<std::int64_t, std::string> nodes;
  std::error_code no_nodes;
  for (const auto& entry : fs::directory_iterator(root / "sys/devices/system/node", no_nodes)) {
    const fs::path& folder = entry.path();
    const std::string name = folder.filename();
    const auto node = name.starts_with("node") ? leading_number(name.substr(4)) : std::nullopt;
    if (node) nodes[*node] = read_or_empty(folder / "cpulist");
  }
  return nodes;
}

}  // namespace

std::string read_or_empty(const fs::path& path) {
  try {
    return read_file(path);
  } catch (const Error&) {
    return {};
  }
}

Topology read_topology(std::span<const int> cpus, const fs::path& root) {
  Topology topology;
  const auto nodes = numa_nodes(root);
  // Arm states each core's capacity, and Intel lists its efficiency cores.
  const std::string efficient = read_or_empty(root / "sys/devices/cpu_atom/cpus");
  for (const int id : cpus) {
    const fs::path folder = root / fmt::format("sys/devices/system/cpu/cpu{}", id);
    Cpu cpu{id, number_in(folder / "topology/thread_siblings_list").value_or(id)};
    cpu.speed = lists_cpu(efficient, id) ? Cpu::kEfficiencyCoreSpeed
                                         : number_in(folder / "cpu_capacity").value_or(cpu.speed);
    for (const auto& [node, members] : nodes) {
      if (lists_cpu(members, id)) cpu.node = node;
    }
    topology.cpus.push_back(cpu);
  }
  for (const fs::path& folder : cgroup_folders(root, "cpu")) {
    const auto quota = cpu_quota(folder);
    if (quota && (!topology.quota || quota < topology.quota)) topology.quota = quota;
  }
  return topology;
}

std::optional<FreeMemory> free_memory(const fs::path& root) {
  std::optional<FreeMemory> tightest;
  const auto consider = [&](std::optional<std::int64_t> bytes, const char* limit) {
    if (bytes && (!tightest || *bytes < tightest->bytes)) tightest = FreeMemory{*bytes, limit};
  };
  if (const auto kib = number_after(read_or_empty(root / "proc/meminfo"), "MemAvailable:")) {
    consider(*kib * kKiB, "");
  }
  for (const fs::path& folder : cgroup_folders(root, "memory")) {
    consider(memory_headroom(folder), "the cgroup's limit");
  }
  consider(ulimit_headroom(root, "Max address space", "VmSize:"), "ulimit -v");
  consider(ulimit_headroom(root, "Max data size", "VmData:"), "ulimit -d");
  return tightest;
}

bool may_have_gpu(const fs::path& root) {
  std::error_code ignored;
  // NVIDIA's cards, before and after their first use; Jetson; WSL; Arm Mali; Qualcomm Adreno.
  for (const char* file : {"proc/driver/nvidia", "dev/nvidiactl", "dev/nvgpu", "dev/nvhost-gpu",
                           "dev/dxg", "dev/mali0", "dev/kgsl-3d0"}) {
    if (fs::exists(root / file, ignored)) return true;
  }
  // A server's display chip has a card, but no render node.
  for (const auto& entry : fs::directory_iterator(root / "dev/dri", ignored)) {
    if (entry.path().filename().string().starts_with("renderD")) return true;
  }
  return false;
}

}  // namespace plait
