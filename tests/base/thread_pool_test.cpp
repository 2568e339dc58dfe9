#include "base/thread_pool.h"

#include <gmock/gmock.h>

#include <atomic>
#include <thread>

#include "base/error.h"
#include "support/errors.h"

namespace plait {
namespace {

TEST(ThreadPool, RunsEachItemOnceWhetherWorkersSpinOrSleep) {
  ThreadPool pool(5);
  std::vector<std::atomic<int>> busy(pool.threads());
  for (int job = 0; job < 2000; ++job) {
    if (job % 500 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    std::vector<int> runs(job % 23);
    pool.for_each(static_cast<int>(runs.size()), [&](int item, int thread) {
      EXPECT_EQ(++busy.at(thread), 1);
      ++runs[item];
      --busy[thread];
    });
    ASSERT_THAT(runs, testing::Each(1));
  }
}

TEST(ThreadPool, HandsATasksErrorToTheCallerAndStaysUsable) {
  ThreadPool pool(3);
  const auto task = [](int item, int /*thread*/) {
    if (item == 7) fail("item {} failed", item);
  };
  EXPECT_EQ(test::error_of([&] { pool.for_each(100, task); }), "item 7 failed");
  std::atomic<int> sum = 0;
  pool.for_each(100, [&](int item, int /*thread*/) { sum += item; });
  EXPECT_EQ(sum, 4950);
}

}  // namespace
}  // namespace plait
