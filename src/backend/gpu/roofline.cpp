#include "backend/gpu/roofline.h"

#include <algorithm>
#include <chrono>

#include "base/units.h"

namespace plait::backend::gpu {
namespace {

// Returns the best rate at which `round` runs, per second. Rounds are repeated within a submission
// until they dwarf its cost, and the submissions go on until the clocks have had time to rise.
double rounds_per_second(Device& device, const std::vector<Command>& round,
                         double total_seconds = 0.3) {
  constexpr double kLongEnoughSeconds = 0.02;
  constexpr int kMaxRounds = 256;
  std::vector<Command> commands = round;
  int rounds = 1;
  auto recording = device.record(commands);
  double best = 0;
  for (double spent = 0; spent < total_seconds;) {
    const auto start = std::chrono::steady_clock::now();
    device.submit(*recording);
    device.wait();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    spent += std::min(taken.count(), total_seconds / 2);  // The first may compile the kernel.
    best = std::max(best, rounds / taken.count());
    if (taken.count() > kLongEnoughSeconds || rounds == kMaxRounds) continue;
    for (int more = 0; more < rounds; ++more) {
      commands.emplace_back(Barrier{});
      commands.insert(commands.end(), round.begin(), round.end());
    }
    rounds *= 2;
    recording = device.record(commands);
  }
  return best;
}

double device_bandwidth(Device& device, std::int64_t spare_bytes, const Range& checksums) {
  constexpr std::uint32_t kRounds = 4;
  constexpr std::int64_t kGroupBytes = std::int64_t{kRounds} * 8 * kGroupThreads * 16;
  const DeviceInfo& info = device.info();
  // The largest caches of graphics cards hold 128 MiB.
  const std::int64_t wanted = info.kind == DeviceKind::discrete ? kGiB : 256 * kMiB;
  const std::int64_t bytes = std::min({wanted, spare_bytes, info.free_bytes / 2});
  const std::int64_t groups = std::min(info.max_buffer_bytes, bytes) / kGroupBytes;
  if (bytes < wanted / 2 || groups * kGroupBytes < 16 * kMiB) return 0;

  std::vector<std::unique_ptr<Buffer>> buffers(bytes / (groups * kGroupBytes));
  std::vector<Command> fills;
  std::vector<Command> reads;
  for (auto& buffer : buffers) {
    buffer = device.allocate(groups * kGroupBytes, Memory::device, "measuring the read bandwidth");
    fills.emplace_back(Fill{whole(*buffer), 0x9E3779B9});
    if (!reads.empty()) reads.emplace_back(Barrier{});
    reads.emplace_back(Dispatch{.kernel = "read_memory",
                                .bindings = {whole(*buffer), checksums},
                                .parameters = parameters_of(kRounds),
                                .groups = {static_cast<int>(groups), 1, 1}});
  }
  device.submit(*device.record(fills));
  return rounds_per_second(device, reads) *
         static_cast<double>(std::ssize(buffers) * groups * kGroupBytes);
}

double peak_of(Device& device, const Range& checksums, Features features, double seconds) {
  constexpr std::uint32_t kRounds = 256;
  const DeviceInfo& info = device.info();
  const int groups = info.kind == DeviceKind::software ? 8 : 8192;
  const bool is_tensor = features == Features::tensor_cores;
  const int multiply_adds_per_thread = is_tensor ? 4 * 16 * 16 * 32 / info.subgroup_size : 4 * 16;
  const Dispatch multiply{is_tensor ? "tensor_cores_at_peak" : "multiply_at_peak",
                          {},
                          {checksums},
                          parameters_of(kRounds),
                          {groups, 1, 1}};
  return rounds_per_second(device, {multiply}, seconds) * groups * kGroupThreads * kRounds * 2 *
         multiply_adds_per_thread;
}

double device_integer_peak(Device& device, const Range& checksums) {
  constexpr double kSeconds = 0.3;
  const double dots = peak_of(device, checksums, Features::integer_dot, kSeconds);
  if (device.info().features < Features::tensor_cores) return dots;
  return std::max(dots, peak_of(device, checksums, Features::tensor_cores, kSeconds));
}

}  // namespace

Roofline measure_roofline(Device& device, std::int64_t spare_bytes) {
  const auto checksums =
      device.allocate(std::int64_t{kGroupThreads} * 4, Memory::device, "measuring the device");
  return {device_bandwidth(device, spare_bytes, whole(*checksums)),
          device_integer_peak(device, whole(*checksums))};
}

bool has_fast_tensor_cores(Device& device) {
  const auto checksums =
      device.allocate(std::int64_t{kGroupThreads} * 4, Memory::device, "measuring the device");
  const auto peak = [&](Features features) {
    return peak_of(device, whole(*checksums), features, 0.06);
  };
  // Dot products are timed before and after, so that a rising clock does not favour the other side.
  const double before = peak(Features::integer_dot);
  const double tensor = peak(Features::tensor_cores);
  return tensor > std::max(before, peak(Features::integer_dot));
}

}  // namespace plait::backend::gpu
