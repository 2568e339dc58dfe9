#include "base/thread_pool.h"

#include <gmock/gmock.h>

#include <atomic>
#include <thread>

#include "base/error.h"
#include "base/pool_use.h"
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

TEST(ThreadPool, CallersTakeTurnsEvenIfOneNeverPauses) {
  ThreadPool pool(2);
  std::atomic<int> running = 0;
  std::atomic<int> jobs_of_second = 0;
  const auto job = [&] {
    pool.for_each(4, [&](int /*item*/, int /*thread*/) {
      EXPECT_LE(++running, pool.threads());
      --running;
    });
  };
  const PoolUse use(pool, PoolUse::Kind::in_turns);
  job();
  std::thread second([&] {
    for (; jobs_of_second < 3; ++jobs_of_second) job();
  });
  while (jobs_of_second < 3) job();
  second.join();
}

TEST(ThreadPool, AJobApartHoldsUpNoOther) {
  ThreadPool pool(2);
  std::atomic<int> stage = 0;
  std::thread loader([&] {
    const PoolUse use(pool, PoolUse::Kind::apart);
    pool.for_each(2, [&](int /*item*/, int /*thread*/) {
      int unstarted = 0;
      stage.compare_exchange_strong(unstarted, 1);
      while (stage < 2) std::this_thread::yield();
    });
  });
  while (stage < 1) std::this_thread::yield();
  std::atomic<int> sum = 0;
  pool.for_each(10, [&](int item, int /*thread*/) { sum += item; });
  stage = 2;
  loader.join();
  EXPECT_EQ(sum, 45);
}

}  // namespace
}  // namespace plait
