// Which features plait chooses for devices that resemble well-known ones.
#include "backend/vulkan/hardware.h"

#include <gmock/gmock.h>

#include <set>

#include "backend/vulkan/spirv.h"

namespace plait::backend::vulkan {
namespace {
using gpu::Features;
using gpu::Memory;
using testing::ElementsAre;

constexpr VkMemoryPropertyFlags kLocal = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
constexpr VkMemoryPropertyFlags kVisible = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT;
constexpr VkMemoryPropertyFlags kShared = kVisible | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
constexpr VkMemoryPropertyFlags kCached = VK_MEMORY_PROPERTY_HOST_CACHED_BIT;

// A card has its own memory, main memory, and the window through which the host sees the first.
Hardware a_card() {
  return {
      .properties = {.apiVersion = VK_API_VERSION_1_3,
                     .deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU,
                     .limits = {.maxStorageBufferRange = UINT32_MAX,
                                .maxPerStageDescriptorStorageBuffers = 64}},
      .queue_family = 0,
      .heaps = {{8 * kGiB, 7 * kGiB, true}, {24 * kGiB, 24 * kGiB, false}, {246 * kMiB, 0, true}},
      .memory_types =
          {{0, 1}, {kLocal, 0}, {kShared, 1}, {kShared | kCached, 1}, {kLocal | kShared, 2}},
      .max_allocation_bytes = 4 * kGiB,
      .min_subgroup = 32,
      .max_subgroup = 64,
      .max_subgroups_in_group = 32,
      .can_require_subgroup_size = true,
      .has_integer_dot = true,
      .accelerates_integer_dot = true};
}

TEST(VulkanHardware, ACardHasOnlyItsOwnMemoryAndStagesInMainMemory) {
  const gpu::DeviceInfo info = assess(a_card(), {});
  EXPECT_EQ(info.total_bytes, 8 * kGiB);
  EXPECT_EQ(info.free_bytes, 7 * kGiB);
  EXPECT_FALSE(info.shares_host_memory);
  EXPECT_THAT(memory_types_for(a_card(), Memory::device), ElementsAre(1));
  EXPECT_THAT(memory_types_for(a_card(), Memory::upload), ElementsAre(2, 3, 4));
  EXPECT_THAT(memory_types_for(a_card(), Memory::readback), ElementsAre(3, 2, 4));
}

TEST(VulkanHardware, AnIntegratedGpuIsNotHeldToItsSliverOfMemory) {
  Hardware apu = a_card();
  apu.properties.deviceType = VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
  apu.heaps = {{512 * kMiB, 256 * kMiB, true}, {15 * kGiB, 15 * kGiB, false}};
  apu.memory_types = {{kLocal | VK_MEMORY_PROPERTY_DEVICE_COHERENT_BIT_AMD, 0},
                      {kShared | kCached, 1},
                      {kShared, 1},
                      {kLocal, 0}};
  const gpu::DeviceInfo info = assess(apu, {});
  EXPECT_TRUE(info.shares_host_memory);
  EXPECT_EQ(info.free_bytes, 15 * kGiB + 256 * kMiB);
  EXPECT_THAT(memory_types_for(apu, Memory::device), ElementsAre(3, 2, 1));
}

TEST(VulkanHardware, ReadsBackThroughTheCacheEvenIfThatIsNotCoherent) {
  Hardware phone = a_card();
  phone.memory_types = {{kLocal | kShared, 0}, {kLocal | kVisible | kCached, 0}};
  EXPECT_THAT(memory_types_for(phone, Memory::readback), ElementsAre(1, 0));
}

TEST(VulkanHardware, ABufferObeysTheSmallestLimit) {
  Hardware hardware = a_card();
  EXPECT_EQ(assess(hardware, {}).max_buffer_bytes, 2 * kGiB - 256);
  hardware.max_allocation_bytes = kGiB;
  EXPECT_EQ(assess(hardware, {}).max_buffer_bytes, kGiB);
  hardware.properties.limits.maxStorageBufferRange = 128 * kMiB - 1;
  EXPECT_EQ(assess(hardware, {}).max_buffer_bytes, 128 * kMiB - 256);
}

TEST(VulkanHardware, UsesSubgroupsOnlyAtASizeThatItCanBeSureOf) {
  EXPECT_EQ(assess(a_card(), {}).subgroup_size, 32);
  EXPECT_EQ(assess(a_card(), {.subgroup_size = 64}).subgroup_size, 64);
  EXPECT_EQ(assess(a_card(), {.max_features = Features::baseline}).subgroup_size, 0);

  Hardware hardware = a_card();
  hardware.can_require_subgroup_size = false;
  EXPECT_EQ(assess(hardware, {}).features, Features::baseline);
  hardware.min_subgroup = 64;
  EXPECT_EQ(assess(hardware, {}).subgroup_size, 64);
  hardware.has_integer_dot = false;
  EXPECT_EQ(assess(hardware, {}).features, Features::subgroups);
  hardware.properties.vendorID = 0x1002;
  hardware.driver_id = VK_DRIVER_ID_MOLTENVK;
  EXPECT_EQ(assess(hardware, {}).features, Features::baseline);
}

TEST(VulkanHardware, UsesMatrixUnitsUnlessTheDriverClaimsThemForEveryCard) {
  Hardware hardware = a_card();
  EXPECT_EQ(assess(hardware, {}).features, Features::integer_dot);
  hardware.fragments = {16, 16, 16};
  EXPECT_EQ(assess(hardware, {}).features, Features::tensor_cores);
  hardware.driver_id = VK_DRIVER_ID_AMD_PROPRIETARY;
  EXPECT_EQ(assess(hardware, {}).features, Features::integer_dot);
}

TEST(VulkanHardware, DoesNotCountEmulatedDotProducts) {
  Hardware polaris = a_card();
  polaris.accelerates_integer_dot = false;
  EXPECT_EQ(assess(polaris, {}).features, Features::subgroups);
  polaris.properties.deviceType = VK_PHYSICAL_DEVICE_TYPE_CPU;
  EXPECT_EQ(assess(polaris, {}).features, Features::integer_dot);
}

TEST(VulkanSpirv, NoKernelHasABareFma) {
  constexpr std::uint32_t kOpDecorateWithNoOperand = 3 << 16 | 71;
  constexpr std::uint32_t kOpExtInstWithThreeOperands = 8 << 16 | 12;
  std::set<std::string_view> with_fma;
  for (const Spirv& kernel : embedded_spirv()) {
    const std::vector<std::uint32_t> words = words_for_driver(kernel);
    std::multiset<std::uint32_t> no_contraction;
    size_t at = 5;
    for (; at < words.size(); at += words[at] >> 16) {
      if (words[at] == kOpDecorateWithNoOperand && words[at + 2] == 42) {
        no_contraction.insert(words[at + 1]);
      } else if (words[at] == kOpExtInstWithThreeOperands && words[at + 4] == 50) {
        EXPECT_EQ(no_contraction.count(words[at + 2]), 1) << kernel.kernel;
        with_fma.insert(kernel.kernel);
      }
    }
    EXPECT_EQ(at, words.size()) << kernel.kernel;
  }
  EXPECT_THAT(with_fma,
              testing::IsSupersetOf({"gemv", "gemm", "flash_attention", "merge_attention"}));
}

std::set<std::uint32_t> capabilities_of(const Spirv& kernel) {
  constexpr int kHeaderWords = 5;
  // These are two words long, and all come first.
  constexpr std::uint32_t kOpCapability = 2 << 16 | 17;
  std::set<std::uint32_t> found;
  for (const auto* word = reinterpret_cast<const std::uint32_t*>(kernel.code.data()) + kHeaderWords;
       word[0] == kOpCapability; word += 2) {
    found.insert(word[1]);
  }
  return found;
}

TEST(VulkanHardware, OnlyOneKernelNeedsHalfFloatsAndTheBaselineNeedsNothingOptional) {
  constexpr std::uint32_t kShader = 1;
  constexpr std::uint32_t kFloat16 = 9;
  constexpr std::uint32_t kStorageBuffer16BitAccess = 4433;
  ASSERT_FALSE(embedded_spirv().empty());
  for (const Spirv& kernel : embedded_spirv()) {
    const std::set<std::uint32_t> needed = capabilities_of(kernel);
    EXPECT_EQ(needed.contains(kFloat16), kernel.kernel == "flash_attention_tensor_cores" &&
                                             kernel.features == Features::tensor_cores)
        << kernel.kernel;
    EXPECT_FALSE(needed.contains(kStorageBuffer16BitAccess)) << kernel.kernel;
    if (kernel.features != Features::baseline) continue;
    EXPECT_THAT(needed, ElementsAre(kShader)) << kernel.kernel;
  }
}

TEST(VulkanHardware, SaysWhyADeviceIsOfNoUse) {
  Hardware hardware = a_card();
  hardware.properties.limits.maxPerStageDescriptorStorageBuffers = 4;
  EXPECT_THAT(assess(hardware, {}).problem, testing::HasSubstr("may use 4 buffers"));
  EXPECT_THAT(assess(Hardware(), {}).problem, testing::HasSubstr("1.1 is needed"));
}

}  // namespace
}  // namespace plait::backend::vulkan
