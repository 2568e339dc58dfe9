// Which device an engine takes, and what it says about it, with stand-in drivers.
#include <gmock/gmock.h>

#include "base/log.h"
#include "base/units.h"
#include "engine/device/device.h"
#include "engine/stand_in_gpu.h"
#include "engine/tools/device_list.h"
#include "support/errors.h"

namespace plait::test {
namespace {

using backend::gpu::DeviceKind;
using testing::AllOf;
using testing::HasSubstr;
using enum StandInCard::Fault;

class GpuChoice : public testing::Test {
 protected:
  // The last place, and the back end's description.
  std::string chosen(const std::string& wanted = "auto", engine::LocalRank local_rank = {}) {
    engine::Gpus gpus = stand_in_gpus(cuda, vulkan);
    gpus.may_be_present = may_be_present;
    gpus.cuda_visible_devices = cuda_visible_devices;
    log::set_level(log::Level::info);
    testing::internal::CaptureStderr();
    std::string result;
    const std::string error = error_of([&] {
      const engine::Device device({.device = wanted, .threads = 1}, gpus, local_rank);
      place = device.places({}).back();
      result = place.device + (place.is_gpu() ? " " + device.backend().description() : "");
    });
    said = testing::internal::GetCapturedStderr();
    log::set_level(log::Level::warning);
    return result.empty() ? error : result;
  }

  static StandInCard of_kind(DeviceKind kind, const std::string& name) {
    StandInCard result = card(name, 64 * kGiB);
    result.info.kind = kind;
    result.info.shares_host_memory = true;
    return result;
  }

  std::vector<StandInCard> cuda;
  std::vector<StandInCard> vulkan;
  bool may_be_present = true;
  std::optional<std::string> cuda_visible_devices;
  engine::Place place;
  std::string said;
};

TEST_F(GpuChoice, PrefersDiscreteThenRoomyThenCuda) {
  vulkan = {of_kind(DeviceKind::integrated, "Built-in"), card("Small", 4 * kGiB),
            card("Large", 8 * kGiB)};
  EXPECT_EQ(chosen(), "vulkan:2 Large");
  EXPECT_THAT(said, HasSubstr("Using vulkan:2 (Large): the best GPU"));

  vulkan[1].info.uuid = {1};
  cuda = {vulkan[1]};
  EXPECT_EQ(chosen(), "vulkan:2 Large");
  vulkan[2].info.free_bytes = kGiB;
  EXPECT_EQ(chosen(), "cuda:0 Small");
  EXPECT_EQ(chosen("vulkan"), "vulkan:1 Small");
  EXPECT_EQ(chosen("vulkan:0"), "vulkan:0 Built-in");
  EXPECT_EQ(chosen("cpu"), "cpu");
}

TEST_F(GpuChoice, TakesASoftwareDriverOnlyByName) {
  vulkan = {of_kind(DeviceKind::software, "llvmpipe")};
  EXPECT_EQ(chosen(), "cpu");
  EXPECT_THAT(said, AllOf(HasSubstr("Using the CPU"), HasSubstr("cuda has no device (it is not"),
                          HasSubstr("vulkan:0 (llvmpipe) is a software driver")));
  EXPECT_EQ(chosen("vulkan:0"), "vulkan:0 llvmpipe");
}

TEST_F(GpuChoice, AutoAsksNoDriverOnAMachineWithoutAGpu) {
  vulkan = {card("Hidden", kGiB)};
  may_be_present = false;
  EXPECT_EQ(chosen(), "cpu");
  EXPECT_THAT(said, HasSubstr("this machine has no GPU"));
  EXPECT_EQ(chosen("vulkan"), "vulkan:0 Hidden");
}

TEST_F(GpuChoice, AutoDoesNotReachThroughVulkanForACardThatCudaIsToldToHide) {
  vulkan = {card("Mine", 4 * kGiB), card("Theirs", 8 * kGiB)};
  vulkan[0].info.uuid = {1};
  vulkan[1].info.uuid = {2};
  cuda = {vulkan[0]};
  for (StandInCard& each : vulkan) each.info.driver = "NVIDIA 550.54";
  cuda_visible_devices = "0";
  EXPECT_EQ(chosen(), "cuda:0 Mine");
  EXPECT_EQ(chosen("vulkan:1"), "vulkan:1 Theirs");
  cuda[0].info.problem = "it is too old for this build";
  EXPECT_EQ(chosen(), "vulkan:0 Mine");

  cuda.clear();
  EXPECT_EQ(chosen(), "vulkan:1 Theirs") << "without CUDA, the numbers mean nothing";
  for (const char* no_card : {"", "-1"}) {
    cuda_visible_devices = no_card;
    EXPECT_EQ(chosen(), "cpu");
    EXPECT_THAT(said, HasSubstr("vulkan:1 (Theirs) is hidden by CUDA_VISIBLE_DEVICES"));
  }
  vulkan.push_back(card("Radeon", kGiB));
  EXPECT_EQ(chosen(), "vulkan:2 Radeon");
}

TEST_F(GpuChoice, FallsBackToTheBaselineThenTheNextDeviceThenTheCpu) {
  vulkan = {card("First", 8 * kGiB), card("Second", 4 * kGiB)};
  vulkan[0].fault = wrong_best_kernels;
  EXPECT_EQ(chosen(), "vulkan:0 First, baseline");
  EXPECT_THAT(said, AllOf(HasSubstr("slower ones are used"), HasSubstr("driver 1.0")));

  for (const auto fault : {wrong_kernels, wrong_top_k}) {
    vulkan[0].fault = fault;
    EXPECT_EQ(chosen(), "vulkan:1 Second");
    EXPECT_THAT(said, HasSubstr("vulkan:0 (First) failed its self-check (wrong results)"));
  }

  vulkan[1].fault = lost;
  EXPECT_EQ(chosen(), "cpu");
  EXPECT_THAT(said, AllOf(HasSubstr("Using the CPU"), HasSubstr("The GPU was lost")));
}

TEST_F(GpuChoice, StepsDownOneLevelOfFeaturesAtATime) {
  using backend::gpu::Features;
  vulkan = {card("Card", kGiB)};
  vulkan[0].info.features = Features::tensor_cores;
  vulkan[0].fault = wrong_best_kernels;
  for (const auto& [sound, name] : {std::pair{Features::integer_dot, "used: integer_dot."},
                                    {Features::subgroups, "used: subgroups."}}) {
    vulkan[0].sound_features = sound;
    EXPECT_EQ(chosen(), "vulkan:0 Card");
    EXPECT_THAT(said, HasSubstr(name));
  }
  // A driver with no such level would run the kernels that have just failed.
  vulkan[0].min_features = Features::integer_dot;
  EXPECT_EQ(chosen(), "cpu");
}

TEST_F(GpuChoice, RefusesFaultsThatShowOnlyAtRealSizesOrInTheLastBit) {
  vulkan = {card("Card", kGiB)};
  vulkan[0].info.features = backend::gpu::Features::baseline;
  for (const auto fault :
       {gemm_rounds_differently, gemv_of_4_rounds_differently, flash_decoding_rounds_differently}) {
    vulkan[0].fault = fault;
    EXPECT_THAT(chosen("vulkan"), HasSubstr("(results that depend on the batch size)"));
  }
  vulkan[0].fault = wrong_wide_matmuls;
  EXPECT_THAT(chosen("vulkan"), HasSubstr("(wrong results)"));
}

TEST_F(GpuChoice, ANamedDeviceThatIsAbsentOrBrokenIsAnError) {
  vulkan = {card("Broken", kGiB), card("Old", kGiB)};
  vulkan[0].fault = wrong_kernels;
  vulkan[1].info.problem = "it lacks Vulkan 1.1";
  EXPECT_THAT(chosen("cuda"), AllOf(HasSubstr("--device cuda"), HasSubstr("not installed")));
  EXPECT_THAT(chosen("vulkan:0"), HasSubstr("failed its self-check"));
  EXPECT_THAT(chosen("vulkan:1"), HasSubstr("it lacks Vulkan 1.1"));
  for (const std::string absent : {"vulkan:2", "vulkan:99999999999999999999"}) {
    EXPECT_THAT(chosen(absent), HasSubstr("there is only vulkan:0 (Broken) and vulkan:1 (Old)"));
  }
}

TEST_F(GpuChoice, RanksTakeTheCardsInTurnAndDivideOneThatTheyShare) {
  vulkan = {card("A", 1000), card("B", 1000), of_kind(DeviceKind::integrated, "Built-in")};
  EXPECT_EQ(chosen("auto", {1, 3}), "vulkan:1 B");
  EXPECT_EQ(place.budget.bytes, 850);
  EXPECT_EQ(chosen("auto", {2, 3}), "vulkan:0 A");
  EXPECT_EQ(place.budget.bytes, 425);
}

TEST_F(GpuChoice, DevicesListsEachOrSaysWhyThereIsNone) {
  vulkan = {card("Large", 8 * kGiB), of_kind(DeviceKind::software, "llvmpipe")};
  EXPECT_THAT(engine::describe_devices(stand_in_gpus(cuda, vulkan)),
              AllOf(testing::StartsWith("cpu "), HasSubstr("\ncuda      none: it is not installed"),
                    HasSubstr("\nvulkan:0  Large, discrete"), HasSubstr("free of 8.00 GiB"),
                    HasSubstr("\nvulkan:1  llvmpipe, software")));
}

}  // namespace
}  // namespace plait::test
