#include "engine/device/gpu_verdict.h"

#include <fmt/ranges.h>

#include "base/digest.h"
#include "base/error.h"
#include "base/file.h"
#include "base/json.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/partial_file.h"

namespace plait::engine {
namespace {

std::string verdict_name(const Gpus::Driver& driver, const backend::gpu::DeviceInfo& info,
                         const CpuSide& cpu) {
  const std::string key =
      fmt::format("{}|{}|{}|{}|{}|{}|{}|{}|{}", PLAIT_VERSION, info.name, fmt::join(info.uuid, ","),
                  info.driver, static_cast<int>(info.features), info.subgroup_size, cpu_model(),
                  cpu.kernels, cpu.threads);
  return fmt::format("{}-{:016x}.json", driver.name, xxh3(key));
}

Json verdict_json(const Verdict& verdict) {
  Json kept = {{"speedup", verdict.speedup},
               {"features", static_cast<int>(verdict.features)},
               {"fault", verdict.fault}};
  kept["xxh3"] = xxh3(dump_json(kept));
  return kept;
}

std::optional<Verdict> read_verdict(const std::filesystem::path& file) {
  try {
    const Json kept = read_json_file(file);
    const Verdict verdict{kept.at("speedup").get<double>(),
                          static_cast<backend::gpu::Features>(kept.at("features").get<int>()),
                          kept.at("fault").get<std::string>(), file};
    if (verdict_json(verdict) == kept) return verdict;
  } catch (const std::exception& error) {
    log::debug("No verdict is kept. {}", error.what());
  }
  return std::nullopt;
}

}  // namespace

Verdict judge_gpu(const Gpus& gpus, const Gpus::Driver& driver, int index,
                  const backend::gpu::DeviceInfo& info, const CpuSide& cpu) {
  std::filesystem::path file;
  std::optional<FileLock> lock;
  if (!gpus.verdict_folder.empty()) {
    file = gpus.verdict_folder / verdict_name(driver, info, cpu);
    if (auto kept = read_verdict(file)) return *kept;
    // Ranks start together. Taking turns, they spoil no timing, and all get the first one's result.
    try {
      std::filesystem::create_directories(gpus.verdict_folder);
      lock.emplace(gpus.verdict_folder / "lock", [] {});
    } catch (const std::exception& error) {
      log::debug("{}", error.what());
    }
    if (auto kept = read_verdict(file)) return *kept;
  }

  log::info("Comparing {} with the CPU.", info.name);
  Verdict verdict;
  bool may_pass = false;
  for (auto level = static_cast<int>(info.features); level >= 0; --level) {
    verdict.features = static_cast<backend::gpu::Features>(level);
    const Probe probe = probe_in_child(gpus, driver, index, verdict.features, cpu);
    verdict.speedup = probe.speedup;
    if (!probe.fault.empty()) verdict.fault = probe.fault;
    if (probe.status == Probe::Status::passed) may_pass = false;
    if (probe.status == Probe::Status::unavailable) may_pass = true;
    if (probe.status == Probe::Status::passed || probe.status == Probe::Status::hung) break;
  }
  if (file.empty() || may_pass) return verdict;
  try {
    write_file(file, dump_json(verdict_json(verdict)));
    verdict.file = file;
  } catch (const Error& error) {
    log::info("The next start will compare them again. {}", error.what());
  }
  return verdict;
}

}  // namespace plait::engine
