#include "engine/tools/device_list.h"

#include <fmt/core.h>

#include <array>

#include "base/machine.h"
#include "base/units.h"
#include "engine/device/device.h"

namespace plait::engine {
namespace {

std::string describe_cpu() {
  const std::vector<int> cpus = allowed_cpus();
  std::string line = fmt::format("{} kernels, {} threads on {} logical CPUs", cpu_kernels(),
                                 usable_threads(cpus), cpus.size());
  if (const auto free = free_memory()) {
    line += fmt::format(", {} free{}", format_bytes(free->bytes),
                        free->limit.empty() ? "" : " under " + free->limit);
  }
  return line;
}

std::string describe_gpu(const backend::gpu::DeviceInfo& info) {
  if (!info.problem.empty()) return fmt::format("{}, unfit: {}", info.name, info.problem);
  constexpr std::array kKinds = {"discrete", "integrated", "software (never chosen by auto)"};
  constexpr std::array kFeatures = {"baseline", "subgroup", "integer dot product", "tensor core",
                                    "native"};
  return fmt::format("{}, {}, {} kernels, {} free of {}{}, {}", info.name,
                     kKinds.at(static_cast<size_t>(info.kind)),
                     kFeatures.at(static_cast<size_t>(info.features)),
                     format_bytes(info.free_bytes), format_bytes(info.total_bytes),
                     info.shares_host_memory ? " in main memory" : "", info.driver);
}

}  // namespace

std::string describe_devices(const Gpus& gpus) {
  std::string lines;
  const auto add = [&](std::string_view name, std::string_view text) {
    lines += fmt::format("{}{:<9} {}", lines.empty() ? "" : "\n", name, text);
  };
  add("cpu", describe_cpu());
  for (const auto& [name, driver] : gpus.drivers) {
    const backend::gpu::DeviceList found = driver->list();
    if (found.devices.empty()) add(name, "none: " + found.problem);
    for (size_t index = 0; index < found.devices.size(); ++index) {
      add(fmt::format("{}:{}", name, index), describe_gpu(found.devices[index]));
    }
  }
  return lines;
}

}  // namespace plait::engine
