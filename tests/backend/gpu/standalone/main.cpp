// Checks GPUs against the reference back end, and times them. See scripts/test-gpu.
//
// Usage: gpu_check [STAGE] [--all | --quick] [DEVICE...]. With no stage, it checks and then times.
#include <algorithm>
#include <cstdio>
#include <set>

#include "backend/gpu/checks.h"
#include "backend/gpu/driver_options.h"
#include "backend/gpu/gpu_backend.h"
#include "backend/gpu/standalone/benchmark.h"
#include "base/error.h"
#include "base/machine.h"

namespace plait::backend {
namespace {

struct Target {
  std::string name;  // "cuda:0"
  std::shared_ptr<gpu::Driver> driver;
  int index;
  gpu::DeviceInfo info;

  bool is_real() const { return info.kind != gpu::DeviceKind::software; }
};

std::vector<Target> list_targets(bool prints) {
  std::vector<Target> targets;
  const auto add = [&](const char* api, const std::shared_ptr<gpu::Driver>& driver) {
    const gpu::DeviceList list = driver->list();
    if (prints && list.devices.empty())
      std::printf("%s: none, since %s\n", api, list.problem.c_str());
    for (int index = 0; index < std::ssize(list.devices); ++index) {
      const gpu::DeviceInfo& info = list.devices[index];
      const std::string name = fmt::format("{}:{}", api, index);
      if (info.problem.empty()) targets.push_back({name, driver, index, info});
      if (!prints) continue;
      fmt::print(stdout, "{}: {}, {}, {}\n", name, info.name, info.driver,
                 info.problem.empty() ? format_bytes(info.free_bytes) + " free" : info.problem);
    }
  };
  add("cuda", gpu::make_cuda_driver());
  add("vulkan", gpu::make_vulkan_driver());
  return targets;
}

// Returns the devices that are named, or else each driver's first real GPU, or else a software
// driver.
std::vector<Target> choose(const std::vector<Target>& all, const std::set<std::string>& names) {
  std::vector<Target> chosen;
  for (const std::string& name : names) {
    const auto named = std::ranges::find(all, name, &Target::name);
    if (named == all.end()) fail<UsageError>("{} is not a usable device, or an option.", name);
    chosen.push_back(*named);
  }
  if (!chosen.empty()) return chosen;
  for (const Target& each : all) {
    if (each.is_real() && (chosen.empty() || chosen.back().driver != each.driver)) {
      chosen.push_back(each);
    }
  }
  if (all.empty()) fail("There is no GPU to test.");
  return chosen.empty() ? std::vector{all.front()} : chosen;
}

int count_failures(Backend& backend, bool runs_all) {
  int run = 0;
  int failed = 0;
  for (const GpuCheck& check : gpu_checks()) {
    if (!runs_all && !check.is_quick) continue;
    ++run;
    const std::string fault = check.run(backend);
    if (fault.empty()) continue;
    ++failed;
    std::printf("  FAILED %s: %s\n", check.name.c_str(), fault.c_str());
  }
  std::printf("  %d of %d checks passed\n", run - failed, run);
  return failed;
}

constexpr std::array<std::string_view, 6> kStages = {"list",  "checks",  "bits",
                                                     "speed", "kernels", "layers"};

bool passes(const Target& target, std::string_view stage, bool runs_all) {
  if (stage == "list") {
    fmt::print(stdout, "chosen {} {}\n", target.name, name_of(target.info.features));
    return true;
  }
  ThreadPool pool(usable_threads(allowed_cpus()));
  try {
    const std::shared_ptr<gpu::Device> device = target.driver->open(target.index);
    const gpu::DeviceInfo& info = device->info();
    fmt::print(stdout, "  {}, with {} and subgroups of {}\n", target.name, name_of(info.features),
               info.subgroup_size);
    const auto backend = make_gpu_backend(device, pool);
    if (stage == "checks") return count_failures(*backend, runs_all) == 0;
    if (stage == "bits") compare_bits(*backend, info);
    if (stage == "kernels") time_kernels(device, pool);
    if (stage == "layers") run_two_layers(*backend, info);
    if (stage == "speed") {
      time_workloads(*backend, info,
                     [&] { return target.driver->list().devices.at(target.index).free_bytes; });
    }
    return true;
  } catch (const Error& error) {
    std::printf("  FAILED: %s\n", error.what());
    return false;
  }
}

}  // namespace
}  // namespace plait::backend

int main(int count, char** arguments) {
  using namespace plait::backend;
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  std::set<std::string> names(arguments + 1, arguments + count);
  const bool wants_all = names.erase("--all") > 0;
  const bool wants_quick = names.erase("--quick") > 0;
  std::vector<std::string_view> stages;
  for (const std::string_view stage : kStages) {
    if (names.erase(std::string(stage)) > 0) stages.push_back(stage);
  }
  if (stages.empty()) stages = {"checks", "speed"};
  try {
    bool all_passed = true;
    for (const Target& target : choose(list_targets(stages[0] == "list"), names)) {
      for (const std::string_view stage : stages) {
        all_passed &= passes(target, stage, wants_all || (target.is_real() && !wants_quick));
      }
    }
    return all_passed ? 0 : 1;
  } catch (const plait::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return dynamic_cast<const plait::UsageError*>(&error) != nullptr ? 2 : 1;
  }
}
