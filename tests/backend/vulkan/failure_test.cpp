// The Vulkan driver on the device at hand, with some of the system's functions replaced.
#include <gmock/gmock.h>

#include <cstring>
#include <map>
#include <set>

#include "backend/gpu/devices.h"
#include "backend/vulkan/vulkan_driver.h"
#include "base/file.h"
#include "support/errors.h"
#include "support/files.h"

namespace plait::backend::vulkan {
namespace {
using test::error_of;
using testing::HasSubstr;

std::map<std::string, PFN_vkVoidFunction> replacements;
std::map<std::string, PFN_vkVoidFunction> originals;

PFN_vkVoidFunction replacing_loader(VkInstance instance, const char* name) {
  const PFN_vkVoidFunction original = originals[name] = system_loader()(instance, name);
  return replacements.contains(name) ? replacements[name] : original;
}

#define REPLACE(name, ...) \
  replacements[#name] = reinterpret_cast<PFN_vkVoidFunction>(PFN_##name{__VA_ARGS__})
#define ORIGINAL(name) reinterpret_cast<PFN_##name>(originals[#name])

class VulkanFailure : public testing::Test {
 protected:
  void SetUp() override {
    replacements.clear();
    const gpu::DeviceList list = make_vulkan_driver(options_)->list();
    if (list.devices.empty()) GTEST_SKIP() << "needs a GPU or lavapipe: " << list.problem;
  }

  std::unique_ptr<gpu::Device> open() { return make_driver(options_, replacing_loader)->open(0); }

  static std::unique_ptr<gpu::Recording> record_a_kernel(gpu::Device& device,
                                                         const gpu::Buffer& out) {
    const gpu::Dispatch dispatch{"multiply_at_peak", {}, {whole(out)}, gpu::parameters_of(1)};
    return device.record(std::vector<gpu::Command>{dispatch});
  }

  gpu::DriverOptions options_ = test_options();
};

TEST_F(VulkanFailure, AFailedAllocationSaysWhatItWasForAndTheDeviceGoesOn) {
  REPLACE(vkAllocateMemory, [](auto device, auto request, auto... rest) {
    return request->allocationSize > kMiB ? VK_ERROR_OUT_OF_DEVICE_MEMORY
                                          : ORIGINAL(vkAllocateMemory)(device, request, rest...);
  });
  const auto device = open();
  EXPECT_THAT(error_of([&] { device->allocate(9 * kMiB, gpu::Memory::device, "the KV cache"); }),
              HasSubstr("no room for 9.0 MiB more for the KV cache"));
  EXPECT_EQ(device->allocate(kKiB, gpu::Memory::device, "less")->bytes(), kKiB);
}

TEST_F(VulkanFailure, ALostDeviceStaysLost) {
  REPLACE(vkWaitForFences, [](auto... arguments) {
    ORIGINAL(vkWaitForFences)(arguments...);
    return VK_ERROR_DEVICE_LOST;
  });
  const auto device = open();
  const auto out = device->allocate(512, gpu::Memory::device, "a test");
  const auto recording = record_a_kernel(*device, *out);
  device->submit(*recording);
  EXPECT_THAT(error_of([&] { device->wait(); }), HasSubstr("Lost the GPU"));
  EXPECT_THROW(device->wait(), EngineFailure);
  EXPECT_THROW(device->submit(*recording), EngineFailure);
  EXPECT_THROW(device->allocate(4, gpu::Memory::device, "more"), EngineFailure);
}

TEST_F(VulkanFailure, AHungDeviceIsGivenUpAndNotTouchedAgain) {
  static std::uint64_t timeout_ns = 0;
  options_.patience = std::chrono::seconds(2);
  REPLACE(vkQueueSubmit, [](auto...) { return VK_SUCCESS; });
  REPLACE(vkWaitForFences, [](auto, auto, auto, auto, auto timeout) {
    timeout_ns = timeout;
    return VK_TIMEOUT;
  });
  REPLACE(vkFreeMemory, [](auto...) { ADD_FAILURE() << "The GPU may still write there"; });
  REPLACE(vkDestroyDevice, [](auto...) { ADD_FAILURE() << "That would wait for the GPU"; });
  const auto device = open();
  const auto out = device->allocate(512, gpu::Memory::device, "a test");
  const auto recording = record_a_kernel(*device, *out);
  device->submit(*recording);
  EXPECT_THAT(error_of([&] { device->wait(); }), HasSubstr("no answer for 2.0 s"));
  EXPECT_EQ(timeout_ns, 2'000'000'000);
}

TEST_F(VulkanFailure, MemoryThatIsNotCoherentIsFlushedBeforeAndRefreshedAfter) {
  static std::string calls;
  calls.clear();
  REPLACE(vkGetPhysicalDeviceMemoryProperties2, [](auto device, auto query) {
    ORIGINAL(vkGetPhysicalDeviceMemoryProperties2)(device, query);
    for (VkMemoryType& type : query->memoryProperties.memoryTypes) {
      type.propertyFlags &= ~VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    }
  });
  REPLACE(vkFlushMappedMemoryRanges, [](auto... arguments) {
    calls += "flush ";
    return ORIGINAL(vkFlushMappedMemoryRanges)(arguments...);
  });
  REPLACE(vkInvalidateMappedMemoryRanges, [](auto... arguments) {
    calls += "refresh ";
    return ORIGINAL(vkInvalidateMappedMemoryRanges)(arguments...);
  });
  const auto device = open();
  device->allocate(512, gpu::Memory::upload, "a buffer that is gone by then");
  const auto out = device->allocate(512, gpu::Memory::readback, "a test");
  const auto recording = record_a_kernel(*device, *out);
  device->submit(*recording);
  EXPECT_EQ(calls, "flush ");
  device->wait();
  EXPECT_THAT(calls, testing::EndsWith("refresh "));
}

TEST_F(VulkanFailure, OnlyTheRangesInUseAreFlushedAndRefreshed) {
  using Ranges = std::set<std::pair<VkDeviceSize, VkDeviceSize>>;
  static Ranges flushed;
  static Ranges refreshed;
  flushed.clear();
  refreshed.clear();
  REPLACE(vkGetPhysicalDeviceMemoryProperties2, [](auto device, auto query) {
    ORIGINAL(vkGetPhysicalDeviceMemoryProperties2)(device, query);
    for (VkMemoryType& type : query->memoryProperties.memoryTypes) {
      type.propertyFlags &= ~VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    }
  });
  REPLACE(vkFlushMappedMemoryRanges, [](auto device, auto count, auto ranges) {
    for (const auto& range : std::span(ranges, count)) flushed.emplace(range.offset, range.size);
    return ORIGINAL(vkFlushMappedMemoryRanges)(device, count, ranges);
  });
  REPLACE(vkInvalidateMappedMemoryRanges, [](auto device, auto count, auto ranges) {
    for (const auto& range : std::span(ranges, count)) refreshed.emplace(range.offset, range.size);
    return ORIGINAL(vkInvalidateMappedMemoryRanges)(device, count, ranges);
  });
  const auto device = open();
  const auto unused = device->allocate(kMiB, gpu::Memory::readback, "a test");
  const auto in = device->allocate(1100, gpu::Memory::upload, "a test");
  const auto out = device->allocate(kMiB, gpu::Memory::readback, "a test");
  device->submit(*device->record(
      std::vector<gpu::Command>{gpu::Copy{{in.get(), 800, 300}, {out.get(), 260, 300}}}));
  device->wait();
  EXPECT_EQ(flushed, (Ranges{{256, 512}, {768, VK_WHOLE_SIZE}}));
  EXPECT_EQ(refreshed, flushed);
}

TEST_F(VulkanFailure, ARecordingIsNeverInSimultaneousUse) {
  static std::string calls;
  calls.clear();
  REPLACE(vkBeginCommandBuffer, [](auto buffer, auto begin) {
    EXPECT_EQ(begin->flags, 0U);
    return ORIGINAL(vkBeginCommandBuffer)(buffer, begin);
  });
  REPLACE(vkQueueSubmit, [](auto... arguments) {
    calls += "submit ";
    return ORIGINAL(vkQueueSubmit)(arguments...);
  });
  REPLACE(vkWaitForFences, [](auto... arguments) {
    calls += "wait ";
    return ORIGINAL(vkWaitForFences)(arguments...);
  });
  const auto device = open();
  const auto first = device->record({});
  const auto second = device->record({});
  for (const auto* each : {first.get(), second.get(), first.get()}) device->submit(*each);
  EXPECT_EQ(calls, "submit submit wait submit ");
}

TEST_F(VulkanFailure, TheNextRunGetsTheCompiledKernelsUnlessTheirFileIsDamaged) {
  static const std::string kCompiled(100, 'k');
  static std::string given;
  REPLACE(vkGetPipelineCacheData, [](auto, auto, auto bytes, auto out) {
    *bytes = kCompiled.size();
    if (out != nullptr) std::memcpy(out, kCompiled.data(), *bytes);
    return VK_SUCCESS;
  });
  REPLACE(vkCreatePipelineCache, [](auto device, auto settings, auto... rest) {
    given.assign(static_cast<const char*>(settings->pInitialData), settings->initialDataSize);
    const VkPipelineCacheCreateInfo empty{settings->sType};
    return ORIGINAL(vkCreatePipelineCache)(device, &empty, rest...);
  });
  const test::TempDir folder;
  options_.cache_folder = folder.path() / "pipelines";
  const auto cache_at_start = [&] {
    const auto device = open();
    record_a_kernel(*device, *device->allocate(512, gpu::Memory::device, "a test"));
    return given;
  };
  EXPECT_EQ(cache_at_start(), "");
  EXPECT_EQ(cache_at_start(), kCompiled);
  const auto file = std::filesystem::directory_iterator(options_.cache_folder)->path();
  write_file(file, read_file(file) + "!");
  EXPECT_EQ(cache_at_start(), "");
  EXPECT_EQ(cache_at_start(), kCompiled);
}

// Otherwise, the silence of the other tests would mean nothing.
TEST_F(VulkanFailure, ValidationStopsAtAMissingBarrier) {
  if (!options_.validate) GTEST_SKIP() << "validation is off";
  testing::GTEST_FLAG(death_test_style) = "threadsafe";
  const auto race = [&] {
    const auto device = open();
    const auto shared = device->allocate(16384, gpu::Memory::device, "a test");
    const auto out = device->allocate(512, gpu::Memory::device, "a test");
    device->record(std::vector<gpu::Command>{
        gpu::Dispatch{"multiply_at_peak", {}, {whole(*shared)}, gpu::parameters_of(1)},
        gpu::Dispatch{"read_memory", {}, {whole(*shared), whole(*out)}, gpu::parameters_of(1)}});
  };
  EXPECT_DEATH(race(), "READ.AFTER.WRITE");
}

// The software driver itself gives zeros for such a read.
TEST_F(VulkanFailure, GpuAssistedValidationStopsAtAReadPastABuffer) {
  if (!options_.validate) GTEST_SKIP() << "validation is off";
  testing::GTEST_FLAG(death_test_style) = "threadsafe";
  options_.validate_accesses = true;
  const auto overrun = [&] {
    const auto device = open();
    const auto in = device->allocate(256, gpu::Memory::device, "a test");
    const auto out = device->allocate(512, gpu::Memory::device, "a test");
    const auto recording = device->record(std::vector<gpu::Command>{
        gpu::Dispatch{"read_memory", {}, {whole(*in), whole(*out)}, gpu::parameters_of(1)}});
    device->submit(*recording);
    device->wait();
  };
  EXPECT_DEATH(overrun(), "out of bounds");
}

#undef REPLACE
#undef ORIGINAL

}  // namespace
}  // namespace plait::backend::vulkan
