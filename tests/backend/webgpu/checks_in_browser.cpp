// The GPU checks, and those of what WebGPU's driver alone must do, as a module for a page. Each
// function but the first may suspend, and returns what went wrong. See tests/full/test_webgpu.py.
#include <algorithm>
#include <numeric>

#include "backend/gpu/checks.h"
#include "backend/gpu/driver_options.h"
#include "backend/gpu/gpu_backend.h"
#include "backend/gpu/kernel_interface.h"
#include "backend/gpu/roofline.h"
#include "backend/gpu/work_rates.h"
#include "base/error.h"

namespace plait::backend::gpu {
namespace {
using Words = std::vector<std::uint32_t>;

std::span<std::uint32_t> words_in(const Buffer& buffer) {
  return {reinterpret_cast<std::uint32_t*>(buffer.host()), static_cast<size_t>(buffer.bytes() / 4)};
}

void require_words(const Buffer& buffer, const Words& expected) {
  for (size_t at = 0; at < expected.size(); ++at) {
    const std::uint32_t found = words_in(buffer)[at];
    if (found != expected[at]) fail("word {} is {}, not {}", at, found, expected[at]);
  }
}

// WebGPU has no copy within a buffer, fills only with zeros, and writes ahead of a command buffer.
void check_copies_and_fills(Device& device) {
  const auto in = device.allocate(16, Memory::upload, "a test");
  const auto middle = device.allocate(32, Memory::device, "a test");
  const auto out = device.allocate(32, Memory::readback, "a test");
  const auto recording = device.record(std::vector<Command>{
      Fill{whole(*middle)}, Barrier{}, Copy{whole(*in), {middle.get(), 0, 16}}, Barrier{},
      Copy{{middle.get(), 0, 12}, {middle.get(), 16, 12}}, Barrier{},
      Fill{{middle.get(), 4, 8}, 0xABCD0123}, Barrier{}, Copy{whole(*middle), whole(*out)}});
  for (const std::uint32_t n : {1U, 100U}) {
    std::iota(words_in(*in).begin(), words_in(*in).end(), n);
    device.submit(*recording);
    device.submit(*recording);
    device.wait();
    require_words(*out, {n, 0xABCD0123, 0xABCD0123, n + 3, n, n + 1, n + 2, 0});
  }
}

void check_that_only_used_words_are_sent(Device& device) {
  const auto staged = device.allocate(32, Memory::upload, "a test");
  const auto table = device.allocate(32, Memory::device, "a test");
  const auto out = device.allocate(32, Memory::readback, "a test");
  std::ranges::fill(words_in(*staged), 4);
  device.submit(*device.record(std::vector<Command>{
      Fill{whole(*table)}, Barrier{},
      Dispatch{"upload", {}, {whole(*staged), whole(*table)}, parameters_of(kGroupThreads)},
      Barrier{}, Copy{whole(*table), whole(*out)}}));
  device.wait();
  require_words(*out, {4, 4, 4, 4, 0, 0, 0, 0});
}

void check_that_freed_memory_gets_no_result(Device& device) {
  const auto source = device.allocate(4096, Memory::device, "a test");
  auto out = device.allocate(4096, Memory::readback, "a test");
  const std::byte* const address = out->host();
  device.submit(*device.record(
      std::vector<Command>{Fill{whole(*source), 7}, Barrier{}, Copy{whole(*source), whole(*out)}}));
  out.reset();
  out = device.allocate(4096, Memory::readback, "a test");
  if (out->host() != address) fail("the memory was not reused");
  std::ranges::fill(words_in(*out), 1);
  device.wait();
  require_words(*out, Words(1024, 1));
}

// Only a real GPU gets this at start-up. Its dispatches bind one buffer several times.
void check_measuring(Device& device) {
  const WorkRates rates = measure_work_rates(device);
  if (!(rates.integer > 0 && rates.floats > 0)) fail("no rates were measured");
  if (!(measure_roofline(device, 0).integer_ops_per_second > 0)) fail("no peak was measured");
}

constexpr std::pair<std::string_view, void (*)(Device&)> kDriverChecks[] = {
    {"driver: copies and fills", check_copies_and_fills},
    {"driver: only used words are sent", check_that_only_used_words_are_sent},
    {"driver: freed memory gets no result", check_that_freed_memory_gets_no_result},
    {"driver: measuring", check_measuring}};

std::shared_ptr<Device> opened;
std::string answer;

const char* failure_of(const std::function<void()>& action) {
  answer.clear();
  try {
    action();
  } catch (const Error& error) {
    answer = error.what();
  }
  return answer.c_str();
}

}  // namespace

extern "C" {

// Each line is whether a check is quick, whether it fits small buffers, and its name.
const char* list_checks() {
  answer.clear();
  for (const auto& [name, check] : kDriverChecks) answer += fmt::format("10{}\n", name);
  for (const GpuCheck& check : gpu_checks()) {
    answer += fmt::format("{:d}{:d}{}\n", check.is_quick, check.fits_small_buffers, check.name);
  }
  return answer.c_str();
}

const char* open_device(Features features, bool has_small_buffers, int patience_ms) {
  return failure_of([&] {
    DriverOptions options{.max_features = features,
                          .patience = std::chrono::milliseconds(patience_ms)};
    if (has_small_buffers) options.max_buffer_bytes = kSmallBufferBytes;
    opened = make_webgpu_driver(options)->open(0);
    if (opened->info().features != features) fail("it has {}", name_of(opened->info().features));
  });
}

// `index` counts the lines of list_checks().
const char* run_check(size_t index) {
  return failure_of([&] {
    if (index < std::size(kDriverChecks)) return kDriverChecks[index].second(*opened);
    static const std::vector<GpuCheck> checks = gpu_checks();
    ThreadPool pool(1);
    const std::string fault =
        checks.at(index - std::size(kDriverChecks)).run(*make_gpu_backend(opened, pool));
    if (!fault.empty()) throw Error(fault);
  });
}
}

}  // namespace plait::backend::gpu
