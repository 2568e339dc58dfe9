// What every platform must do alike with threads, memory, numbers and text.
#include <gmock/gmock.h>

#include <array>
#include <atomic>
#include <cmath>
#include <ctime>

#include "base/arena.h"
#include "base/calendar.h"
#include "base/machine.h"
#include "base/percent_encoding.h"
#include "base/process.h"
#include "base/thread.h"
#include "base/units.h"

namespace plait {
namespace {

TEST(Platform, ReportsItsCoresAndItsMemory) {
  const std::vector<int> cpus = allowed_cpus();
  EXPECT_THAT(usable_threads(cpus), testing::AllOf(testing::Ge(1), testing::Le(cpus.size())));
  EXPECT_EQ(numa_partition(cpus, 0, 1).size(), cpus.size());
  EXPECT_GT(free_memory().value().bytes, kMiB);
}

TEST(Platform, AnArenaIsUsableAsFarAsItIsCommitted) {
  Arena arena(kGiB + 5, "a test", Arena::Commit::on_demand);
  for (const std::int64_t bytes : {std::int64_t{1}, 5 * kMiB + 1, 3 * kMiB}) {
    arena.commit(bytes);
    EXPECT_EQ(arena.data<char>()[bytes - 1]++, 0);
  }
}

TEST(Platform, AThreadHasALargeStackAndDestroysItsInstances) {
  static std::atomic<int> destroyed_with = 0;
  struct Counter {
    ~Counter() { destroyed_with = count; }
    int count = 0;
  };
  Thread([] {
    std::array<volatile char, 2 * kMiB> frame{};
    thread_instance<Counter>().count += 1 + frame.front();
    thread_instance<Counter>().count += 1 + frame.back();
  }).join();
  EXPECT_EQ(destroyed_with, 2);
}

// Each product needs more bits than its type has, and the sum cancels the leading ones.
TEST(Platform, FmaRoundsOnce) {
  const volatile float narrow = 1 - 0x1p-24F;
  EXPECT_EQ(std::fma(narrow, narrow, -(1 - 0x1p-23F)), 0x1p-48F);
  const volatile double wide = 1 - 0x1p-53;
  EXPECT_EQ(std::fma(wide, wide, -(1 - 0x1p-52)), 0x1p-106);
  // The exact sum is just under a tie, which rounding in double would reach.
  const volatile float over = 1 + 0x1p-23F;
  EXPECT_EQ(std::fma(over, (1 - 0x1p-23F) * 0x1p-24F, over), over);
}

TEST(Platform, WritesDatesAsGlibcDoes) {
  std::tm parts{.tm_sec = 9, .tm_min = 4, .tm_hour = 15, .tm_mday = 7, .tm_mon = 2, .tm_year = 125};
  parts.tm_isdst = -1;
  const auto time = std::chrono::system_clock::from_time_t(std::mktime(&parts));
  EXPECT_EQ(format_local_time(time, "%d %b %Y|%A, %B %-d|%F %T|%e|%-I:%M %p|100%% é"),
            "07 Mar 2025|Friday, March 7|2025-03-07 15:04:09| 7|3:04 PM|100% é");
}

TEST(Platform, ExpandsVariablesInAnyScript) {
  set_environment("PLAIT_TEST_FOLDER", "模型");
  EXPECT_EQ(expand_path("a/$PLAIT_TEST_FOLDER/${PLAIT_TEST_FOLDER}s/$PLAIT_UNSET/${/$"),
            "a/模型/模型s/$PLAIT_UNSET/${/$");
}

TEST(PercentEncoding, DecodesOnlyWholeEscapes) {
  EXPECT_EQ(percent_decode("a%2Fb+%e6%A8%a1%zz%-1%4"), "a/b+模%zz%-1%4");
  EXPECT_EQ(percent_decode("%00%41"), std::string("\0A", 2));
}

}  // namespace
}  // namespace plait
