// How `auto` compares GPUs with the CPU in a child process, and remembers what it found.
#include <gmock/gmock.h>

#include <cmath>
#include <thread>

#include "backend/cpu/cpu_backend.h"
#include "base/file.h"
#include "base/log.h"
#include "base/process.h"
#include "engine/device/device.h"
#include "engine/stand_in_gpu.h"
#include "support/temp_dir.h"

namespace plait::test {
namespace {

class GpuProbe : public testing::Test {
 protected:
  // The child has the same cards, and the same times unless `child_cards` says otherwise.
  engine::Gpus probed(const std::string& cards, const std::string& child_cards = "") const {
    engine::Gpus gpus = gpus_named(cards);
    const auto child = own_executable().parent_path() / executable_file_name("gpu_probe_child");
    gpus.probe_command = {child.string(), child_cards.empty() ? cards : child_cards};
    gpus.verdict_folder = folder.path() / "gpus";
    return gpus;
  }

  static std::string place_of(const engine::Gpus& gpus, const EngineConfig& config = {.threads = 1},
                              engine::LocalRank local_rank = {}) {
    return engine::Device(config, gpus, local_rank).places({}).back().device;
  }

  std::string log_of(const engine::Gpus& gpus) {
    log::set_level(log::Level::info);
    testing::internal::CaptureStderr();
    place_of(gpus);
    log::set_level(log::Level::warning);
    return testing::internal::GetCapturedStderr();
  }

  std::filesystem::path verdict_file() const {
    for (const auto& entry : std::filesystem::directory_iterator(folder.path() / "gpus")) {
      if (entry.path().extension() == ".json") return entry.path();
    }
    return {};
  }

  TempDir folder;
};

TEST_F(GpuProbe, AutoTakesOnlyAFasterGpuButNamingOneSkipsTheComparison) {
  EXPECT_EQ(place_of(probed("slow"), {.device = "vulkan", .threads = 1}), "vulkan:0");
  EXPECT_EQ(place_of(probed("slow"), {.gpu_layers = 3, .threads = 1}), "vulkan:0");
  EXPECT_THAT(log_of(probed("slow")),
              testing::ContainsRegex("Using the CPU.*vulkan:0 \\(slow\\) has 0.50 times"));
  EXPECT_EQ(place_of(probed("slow fast")), "vulkan:1");
}

TEST_F(GpuProbe, AMachineWithoutAGpuStartsNoChildAndWritesNothing) {
  engine::Gpus gpus = probed("fast", "crashes-listing");
  gpus.may_be_present = false;
  EXPECT_THAT(log_of(gpus), testing::Not(testing::HasSubstr("crashed")));
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

TEST_F(GpuProbe, ADriverThatCrashesOrHangsCostsOnlyThatGpu) {
  EXPECT_EQ(place_of(probed("crashes fast")), "vulkan:1");
  EXPECT_THAT(log_of(probed("crashes")), testing::HasSubstr("(the driver crashed)"));
  EXPECT_EQ(place_of(probed("crashes-listing")), "cpu");
  EXPECT_THAT(log_of(probed("crashes-at-best")), testing::HasSubstr("used: subgroups."));

  engine::Gpus gpus = probed("hangs");
  gpus.probe_limit = std::chrono::milliseconds(500);
  EXPECT_THAT(log_of(gpus),
              testing::AllOf(testing::HasSubstr("the CPU:"), testing::HasSubstr("in 0.5 s")));
}

TEST_F(GpuProbe, TheVerdictOutlastsOtherTimingsUntilTheDriverOrTheThreadsChange) {
  EXPECT_EQ(place_of(probed("slow")), "cpu");
  EXPECT_EQ(place_of(probed("slow", "slow+")), "cpu");
  EXPECT_EQ(place_of(probed("slow", "slow+"), {.threads = 2}), "vulkan:0");
  EXPECT_EQ(place_of(probed("slow", "slow+new")), "vulkan:0");
}

TEST_F(GpuProbe, AnErrorThatMayPassIsNotRemembered) {
  EXPECT_EQ(place_of(probed("fast", "fast-lost")), "cpu");
  EXPECT_EQ(place_of(probed("fast")), "vulkan:0");
}

TEST_F(GpuProbe, ADamagedOrUnwritableCacheIsOnlyAMiss) {
  EXPECT_EQ(place_of(probed("slow")), "cpu");
  const std::string sound = read_file(verdict_file());
  std::string altered = sound;
  altered.replace(altered.find("0.5"), 3, "9.5");
  for (const std::string& damaged : {altered, sound.substr(0, 20), std::string("[]")}) {
    write_file(verdict_file(), damaged);
    EXPECT_EQ(place_of(probed("slow")), "cpu");
    EXPECT_EQ(read_file(verdict_file()), sound);
  }
  engine::Gpus gpus = probed("fast");
  gpus.verdict_folder = folder.write("a file", "") / "gpus";
  EXPECT_EQ(place_of(gpus), "vulkan:0");
}

TEST_F(GpuProbe, WithoutItsExecutableALibraryProbesInItsOwnProcess) {
  engine::Gpus gpus = probed("slow fast");
  gpus.probe_command = {(folder.path() / "absent").string()};
  EXPECT_EQ(place_of(gpus), "vulkan:1");
}

TEST_F(GpuProbe, RanksThatStartTogetherAgreeThoughTheirTimingsDiffer) {
  std::string other;
  std::thread thread([&] { other = place_of(probed("slow", "slow+"), {.threads = 1}, {1, 2}); });
  const std::string own = place_of(probed("slow"), {.threads = 1}, {0, 2});
  thread.join();
  EXPECT_EQ(own, other);
}

TEST_F(GpuProbe, RanksDivideTheFasterCardsAndTheirSpeed) {
  const engine::Device device({.threads = 1}, probed("fast slow"), {1, 2});
  EXPECT_EQ(device.places({}).back().device, "vulkan:0");
  EXPECT_EQ(device.places({}).back().budget.bytes, 425);
  EXPECT_EQ(place_of(probed("fast slow"), {.threads = 1}, {1, 16}), "cpu");
}

TEST(MatmulTimes, AreMeasuredOnARealBackEnd) {
  ThreadPool pool(1);
  const auto times = backend::time_matmuls(*backend::make_cpu_backend(pool), 32, 64);
  for (const double seconds : {times.decode, times.prefill}) {
    EXPECT_TRUE(seconds > 0 && std::isfinite(seconds));
  }
}

}  // namespace
}  // namespace plait::test
