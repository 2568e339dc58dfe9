#include "engine/devices.h"

#include <fmt/core.h>

#include "base/machine.h"
#include "base/units.h"
#include "engine/device.h"

namespace plait::engine {

std::string describe_devices() {
  const std::vector<int> cpus = allowed_cpus();
  std::string line = fmt::format("cpu  {} kernels, {} threads on {} logical CPUs", cpu_kernels(),
                                 usable_threads(cpus), cpus.size());
  if (const auto free = free_memory()) {
    line += fmt::format(", {} free{}", format_bytes(free->bytes),
                        free->set_by_cgroup ? " under the cgroup's limit" : "");
  }
  return line;
}

}  // namespace plait::engine
