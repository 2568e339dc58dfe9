// What gpu/driver.h promises, on this machine's device.
#include <gmock/gmock.h>

#include <cstdlib>
#include <numeric>

#include "backend/gpu/devices.h"
#include "base/process.h"
#include "support/errors.h"

namespace plait::backend::gpu {
namespace {

std::span<std::uint32_t> words_of(const Buffer& buffer) {
  return {reinterpret_cast<std::uint32_t*>(buffer.host()), static_cast<size_t>(buffer.bytes() / 4)};
}

TEST(Driver, ARecordingKeepsItsBarriersAndCanBeReplayed) {
  const TestDevice opened = open_test_device();
  SKIP_WITHOUT_GPU(opened);
  Device& device = *opened.device;
  const auto in = device.allocate(32, Memory::upload, "a test");
  const auto middle = device.allocate(32, Memory::device, "a test");
  const auto out = device.allocate(32, Memory::readback, "a test");
  std::vector<Command> reversal;
  for (std::int64_t at = 0; at < 32; at += 4) {
    reversal.emplace_back(Copy{{in.get(), at, 4}, {middle.get(), 28 - at, 4}});
  }
  reversal.insert(reversal.end(), {Barrier{}, Barrier{}, Fill{{middle.get(), 8, 8}, 0xABCD0123}});
  const auto first = device.record(reversal);
  const auto second = device.record(std::vector<Command>{Copy{whole(*middle), whole(*out)}});
  const auto nothing = device.record({});

  for (const std::uint32_t n : {0U, 100U}) {
    std::iota(words_of(*in).begin(), words_of(*in).end(), n);
    for (const Recording* each : {first.get(), first.get(), nothing.get(), second.get()}) {
      device.submit(*each);
    }
    device.wait();
    EXPECT_THAT(std::vector(words_of(*out).begin(), words_of(*out).end()),
                testing::ElementsAre(n + 7, n + 6, 0xABCD0123, 0xABCD0123, n + 3, n + 2, n + 1, n));
  }
}

// Computes what multiply_at_peak.comp leaves for a thread.
std::uint32_t checksum_of(std::uint32_t thread, std::uint32_t rounds) {
  std::uint32_t checksum = 0;
  for (std::uint32_t chain = 0; chain < 16; ++chain) {
    std::uint32_t sum = thread + chain;
    for (std::uint32_t done = 0; done < rounds; ++done) {
      const auto byte = [&](int index) { return static_cast<std::int8_t>(sum >> 8 * index); };
      sum += 3 * byte(0) + 2 * byte(1) - byte(2) + byte(3);
    }
    checksum ^= sum;
  }
  return checksum;
}

TEST(Driver, AKernelGetsItsArgumentsAndMultipliesSignedBytesAtEveryLevel) {
  for (const Features limit : {Features::baseline, Features::integer_dot}) {
    DriverOptions options = test_options();
    options.max_features = limit;
    const TestDevice opened = open_test_device(options);
    SKIP_WITHOUT_GPU(opened);
    Device& device = *opened.device;
    const auto out = device.allocate(1024, Memory::readback, "a test");
    device.submit(*device.record(std::vector<Command>{
        Fill{whole(*out)}, Barrier{},
        Dispatch{"multiply_at_peak", {}, {{out.get(), 256, 512}}, parameters_of(9)}}));
    device.wait();
    for (std::uint32_t at = 0; at < 256; ++at) {
      ASSERT_EQ(words_of(*out)[at], at >= 64 && at < 192 ? checksum_of(at - 64, 9) : 0) << at;
    }
  }
}

TEST(Driver, RefusesABufferPastTheLimit) {
  DriverOptions options = test_options();
  options.max_buffer_bytes = 64 * kKiB + 100;
  const TestDevice opened = open_test_device(options);
  SKIP_WITHOUT_GPU(opened);
  EXPECT_EQ(opened.device->info().max_buffer_bytes, 64 * kKiB);
  EXPECT_THAT(test::error_of([&] { opened.device->allocate(kMiB, Memory::device, "the logits"); }),
              testing::HasSubstr("up to 64.0 KiB, and one of 1.0 MiB is needed for the logits"));
}

TEST(Driver, ADeviceThatIsNotThereIsAnError) {
  for (const auto& driver :
       {make_vulkan_driver(test_options()), make_cuda_driver(test_options())}) {
    const DeviceList list = driver->list();
    EXPECT_NE(list.devices.empty(), list.problem.empty());
    EXPECT_THAT(test::error_of([&] { driver->open(99); }), testing::StartsWith("There is no"));
  }
}

DriverOptions options_with(const char* name, const char* value) {
  struct Restorer {
    ~Restorer() { set_environment(variable, before); }
    const char* variable;
    std::string before;
  } restorer{name, environment_variable(name).value_or("")};
  set_environment(name, value);
  return DriverOptions::from_environment();
}

TEST(Driver, ReadsItsSwitchesAndNamesOneThatIsWrong) {
  EXPECT_EQ(options_with("PLAIT_GPU_FEATURES", "subgroups").max_features, Features::subgroups);
  EXPECT_EQ(options_with("PLAIT_GPU_MAX_BUFFER", "64KiB").max_buffer_bytes, 65536);
  EXPECT_LT(options_with("PLAIT_GPU_MAX_BUFFER", "8GiB").max_buffer_bytes, 2 * kGiB);
  EXPECT_EQ(options_with("PLAIT_GPU_TIMEOUT", "7").patience, std::chrono::seconds(7));
  EXPECT_EQ(options_with("PLAIT_VULKAN_SUBGROUP", "64").subgroup_size, 64);
  for (const char* name : {"PLAIT_GPU_FEATURES", "PLAIT_GPU_MAX_BUFFER", "PLAIT_GPU_TIMEOUT",
                           "PLAIT_VULKAN_SUBGROUP"}) {
    for (const char* value : {"0", "-8", "8 seconds"}) {
      EXPECT_THAT(test::error_of([&] { options_with(name, value); }), testing::StartsWith(name));
    }
  }
}

}  // namespace
}  // namespace plait::backend::gpu
