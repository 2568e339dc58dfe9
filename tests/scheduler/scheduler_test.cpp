// The scheduler's promises, one story each.
#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <new>

#include "scheduler/rig.h"
#include "scheduler/stand_in_model.h"

namespace {
std::int64_t allocations = 0;
}

void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(bytes);
}
void* operator new(size_t bytes) {
  if (void* memory = operator new(bytes, std::nothrow)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }

namespace plait::scheduler {
namespace {

TEST(Batching, ChunksALongPrefillWithoutStallingADecode) {
  Rig rig({.step_tokens = 8});
  const auto chat = rig.already_decoding();
  const auto essay = rig.submit(20);

  EXPECT_EQ(rig.step(), (Plan{{chat, 1}, {essay, 7}}));
  EXPECT_EQ(rig.step(), (Plan{{chat, 1}, {essay, 7}}));
  EXPECT_EQ(rig.step(), (Plan{{chat, 1}, {essay, 6}}));
  EXPECT_EQ(rig.answer_tokens[essay], 1);
}

TEST(Batching, LetsAShortPromptPassALongOneButNotOneOfItsOwnSize) {
  Rig rig({.step_tokens = 64});
  const auto first = rig.submit(4000);
  rig.submit(4000);
  const auto question = rig.submit(10);
  EXPECT_EQ(rig.step(), (Plan{{first, 54}, {question, 10}}));
}

TEST(Batching, KeepsHalfOfEachStepForALongPromptAmongShortOnes) {
  Rig rig({.step_tokens = 64});
  const auto essay = rig.submit(4000);
  for (int count = 0; count < 100; ++count) rig.submit(30, 1);
  for (int step = 0; step < 20; ++step) EXPECT_EQ(rig.step()[0], std::pair(essay, 32));
}

// Attention makes a token at depth 4,000 from 1.2 to 5 times as costly as the first.
TEST(Batching, KeepsPausesShortAndPrefillFastOnSlowMachines) {
  for (const double tokens_per_second : {100, 200, 400}) {
    for (const double doubling_depth : {1000, 4000, 20000}) {
      for (const int warm_steps : {1, 3000}) {
        SCOPED_TRACE(testing::Message()
                     << tokens_per_second << " " << doubling_depth << " " << warm_steps);
        const auto seconds_of = [&](int first, int count) {
          return count * (1 + (first + count / 2.0) / doubling_depth) / tokens_per_second;
        };
        Rig rig;
        test::Hash noise = 0;
        rig.clock = [&](const backend::Batch& batch) {
          double compute = 0;
          for (const auto& part : batch.segments) {
            compute += seconds_of(part.first_position, part.token_count);
          }
          noise = test::mix(noise, 0);
          const double reading_weights = 6 / tokens_per_second;
          return std::hypot(compute, reading_weights) * (0.9 + 0.002 * double(noise % 100));
        };
        const auto warm = rig.already_decoding(20);
        for (int step = 0; step < warm_steps; ++step) rig.step();
        rig.scheduler.cancel(warm);
        rig.already_decoding();

        const auto essay = rig.submit(4000);
        double total = 0;
        double longest = 0;
        while (rig.answer_tokens[essay] == 0) {
          rig.step();
          total += rig.last_seconds;
          longest = std::max(longest, rig.last_seconds);
        }
        EXPECT_LT(longest, 0.4);
        EXPECT_GT(seconds_of(0, 4000) / total, 0.8);
      }
    }
  }
}

TEST(Batching, StillPrefillsWhenDecodingAloneTakesTooLong) {
  Rig rig;
  rig.clock = [](const backend::Batch& batch) { return 1 + 0.02 * double(batch.tokens.size()); };
  rig.already_decoding();
  const auto essay = rig.submit(500);
  for (int step = 0; step < 50; ++step) rig.step();
  EXPECT_GT(rig.answer_tokens[essay], 0);
}

TEST(Batching, AllocatesNothingOnceItsSlotsHaveBeenUsed) {
  Scheduler scheduler(
      {.groups = {{0}, {24}}, .state_slots = 1},
      {.step_tokens = 64, .max_sequences = 8, .context_tokens = 1000, .pages = 400, .states = 12});
  const auto allocations_to_serve = [&](TokenId first) {
    for (int count = 0; count < 20; ++count) scheduler.add({counting(40, first + count), 1, 200});
    const std::int64_t before = allocations;
    while (!scheduler.idle()) {
      for (const SampleRows& sampled : scheduler.plan().samples)
        scheduler.commit(sampled.sample, 7);
      scheduler.complete(1e-3);
    }
    return allocations - before;
  };
  EXPECT_GT(allocations_to_serve(0), 0);
  EXPECT_EQ(allocations_to_serve(100), 0);
}

TEST(Samples, ComputeThePromptOnceAndCopyOnlyItsLastPage) {
  Rig rig;
  rig.submit(2005, 128, 16);
  rig.drain();
  EXPECT_EQ(rig.rows, 2005 + 16 * 127);
  EXPECT_EQ(rig.copies, 15);
  EXPECT_EQ(rig.peak_pages, 125 + 16 * 9);  // 16 separate requests would take 16 * 134.
}

TEST(Samples, RunInWavesThatFindThePromptEvenWithoutThePrefixCache) {
  Rig rig({.max_sequences = 4, .prefix_cache = false});
  const auto request = rig.submit(160, 10, 16);
  rig.drain();
  EXPECT_EQ(rig.answer_tokens[request], 160);
  EXPECT_EQ(rig.rows, 160 + 16 * 9);
}

TEST(Samples, KeepTheSlotsForTheirForksFromLaterRequests) {
  Rig rig({.max_sequences = 6});
  const auto first = rig.submit(5, 9, 3);
  const auto second = rig.submit(5, 9, 3);
  rig.submit(5);
  rig.step();
  EXPECT_EQ(rig.step(),
            (Plan{{first, 1}, {first, 1}, {first, 1}, {second, 1}, {second, 1}, {second, 1}}));
  EXPECT_EQ(rig.scheduler.counters().requests_running, 2);
  EXPECT_EQ(rig.scheduler.counters().requests_waiting, 1);
}

TEST(Samples, FreeTheirOwnPagesAsTheyEnd) {
  Rig rig;
  const auto request = rig.submit(32, 99, 3);
  rig.step();
  rig.step();
  EXPECT_EQ(rig.pages_in_use(), 2 + 3);
  rig.scheduler.finish({request, 0});
  EXPECT_EQ(rig.pages_in_use(), 2 + 2);
}

TEST(Scoring, CoversEveryPromptTokenButTheFirstEvenWhenCached) {
  Rig rig({.step_tokens = 7});
  rig.serve({counting(50), 1, 1});
  EXPECT_EQ(rig.serve({.prompt = counting(50), .max_tokens = 0, .score_prompt = true}), 0);
  EXPECT_EQ(rig.scored[1], 49);
  EXPECT_EQ(rig.answer_tokens[1], 0);
}

TEST(PrefixCache, AlwaysLeavesTheLastTokenToCompute) {
  for (const auto& [length, hit] : {std::pair{31, 16}, {32, 16}, {33, 32}}) {
    Rig rig;
    EXPECT_EQ(rig.serve({counting(length), 1, 1}), 0);
    EXPECT_EQ(rig.serve({counting(length), 1, 1}), hit);
  }
}

TEST(PrefixCache, HoldsAnAnswerForTheNextTurn) {
  Rig rig;
  rig.serve({counting(10), 1, 40});
  EXPECT_EQ(rig.serve({counting(70), 1, 1}), 48);
}

TEST(PrefixCache, KeepsSaltsApart) {
  Rig rig;
  const auto cached_under = [&](const char* salt) {
    return rig.serve({.prompt = counting(40), .max_tokens = 1, .cache_salt = salt});
  };
  EXPECT_EQ(cached_under("alice"), 0);
  EXPECT_EQ(cached_under("bob"), 0);
  EXPECT_EQ(cached_under(""), 0);
  EXPECT_EQ(cached_under("alice"), 32);
}

TEST(PrefixCache, SharesWorkAmongRequestsThatArriveTogether) {
  for (const int step_tokens : {10, 100, 4096}) {
    Rig rig({.step_tokens = step_tokens});
    for (int count = 0; count < 8; ++count) {
      auto prompt = counting(320);
      prompt.resize(330 - count, 1000 + count);
      rig.scheduler.add({prompt, 1, 1});
    }
    rig.drain();
    EXPECT_EQ(rig.rows, 320 + 10 + 9 + 8 + 7 + 6 + 5 + 4 + 3);
    EXPECT_EQ(rig.scheduler.counters().cached_tokens, 7 * 320);
  }
}

TEST(PrefixCache, EvictsTheTailOfTheLeastRecentlyUsedPrefix) {
  Rig rig({.pages = 9});
  rig.serve({counting(65, 100), 1, 1});
  rig.serve({counting(65, 200), 1, 1});
  rig.serve({counting(65, 100), 1, 1});
  rig.serve({counting(33, 300), 1, 1});
  EXPECT_EQ(rig.serve({counting(65, 100), 1, 1}), 64);
  EXPECT_EQ(rig.serve({counting(65, 200), 1, 1}), 32);
}

TEST(PrefixCache, TouchesNoNewPageWhileAnOldOneIsOfNoUse) {
  for (const bool prefix_cache : {true, false}) {
    Rig rig({.prefix_cache = prefix_cache});
    for (int count = 0; count < 50; ++count) rig.serve({counting(20), 1, 40});
    EXPECT_LE(*rig.touched.rbegin(), 5);
  }
}

TEST(PrefixCache, ServesThousandsOfRequestsFromASmallPool) {
  Rig rig({.pages = 12});
  for (int count = 0; count < 5000; ++count) rig.scheduler.add({counting(35, count / 50), 1, 3});
  rig.drain();
  EXPECT_EQ(rig.scheduler.counters().generated_tokens, 15000);
  EXPECT_GT(rig.scheduler.counters().cached_tokens, 4500 * 32);
  EXPECT_EQ(rig.pages_in_use(), 0);
}

TEST(Windows, KeepPageUseFlat) {
  Rig rig({.windows = {64}});
  rig.submit(10, 1000);
  rig.drain();
  EXPECT_EQ(rig.peak_pages, 5);
}

TEST(Windows, LetSamplesOfAPromptLongerThanThePoolFinish) {
  Rig rig({.pages = 300, .windows = {4096}});
  const auto request = rig.submit(8000, 50, 4);
  rig.drain();
  EXPECT_EQ(rig.answer_tokens[request], 200);
  EXPECT_EQ(rig.rows, 8000 + 4 * 49);
}

TEST(Windows, NeedOnlyTheirLastPagesForAHit) {
  Rig rig({.step_tokens = 16, .pages = 4, .windows = {32}});
  rig.serve({counting(97), 1, 1});
  EXPECT_EQ(rig.serve({counting(97), 1, 1}), 96);
  EXPECT_EQ(rig.serve({counting(120), 1, 1}), 96);
  EXPECT_EQ(rig.serve({counting(40), 1, 1}), 0);
}

TEST(Limits, EndASampleAtTheContextOrThePool) {
  for (const RigOptions& options : {RigOptions{.context_tokens = 256}, RigOptions{.pages = 16}}) {
    Rig rig(options);
    EXPECT_EQ(rig.scheduler.longest_sample(), 256);
    const auto request = rig.submit(250);
    rig.drain();
    EXPECT_EQ(rig.answer_tokens[request], 6);
  }
}

TEST(Preemption, TakesTheCheapestAndCountsNothingTwice) {
  Rig rig({.pages = 12});
  const auto oldest = rig.submit(16, 60);
  const auto cheap = rig.submit(16, 60);
  const auto costly = rig.submit(80, 60);
  Plan plan;
  while (rig.scheduler.counters().preemptions == 0) plan = rig.step();
  EXPECT_EQ(plan, (Plan{{oldest, 1}, {costly, 1}}));
  rig.drain();
  EXPECT_EQ(rig.answer_tokens[cheap], 60);
  EXPECT_EQ(rig.scheduler.counters().prompt_tokens, 112);
  EXPECT_EQ(rig.scheduler.counters().generated_tokens, 180);
}

TEST(Preemption, NeverStarvesALargeRequestBehindAStreamOfSmallOnes) {
  Rig rig({.pages = 10});
  rig.submit(5, 20);
  const auto large = rig.submit(140, 20, 2);
  // Small requests come faster than the pool can serve them, and the large one needs all of it.
  for (int step = 0; step < 300; ++step) {
    rig.submit(5, 20);
    rig.step();
  }
  EXPECT_EQ(rig.answer_tokens[large], 40);
}

TEST(Cancelling, FreesPagesAtOnceWhetherQueuedPrefillingOrDecoding) {
  Rig rig({.step_tokens = 32, .max_sequences = 2});
  const auto requests = {rig.already_decoding(), rig.submit(500, 9, 4), rig.submit(5)};
  rig.step();
  for (const RequestId request : requests) rig.scheduler.cancel(request);
  EXPECT_EQ(rig.pages_in_use(), 0);
  EXPECT_TRUE(rig.scheduler.idle());
}

TEST(Blocking, LeavesOneSampleOutWhileTheOthersGoOn) {
  Rig rig;
  const auto slow = rig.already_decoding();
  const auto other = rig.already_decoding();
  rig.scheduler.set_blocked({slow, 0}, true);
  EXPECT_EQ(rig.step(), (Plan{{other, 1}}));
  rig.scheduler.set_blocked({other, 0}, true);
  EXPECT_EQ(rig.step(), Plan());
  rig.scheduler.set_blocked({slow, 0}, false);
  EXPECT_EQ(rig.step(), (Plan{{slow, 1}}));
}

TEST(Blocking, HoldsForASampleThatHasYetToBeAdmitted) {
  Rig rig;
  const auto request = rig.submit(5);
  rig.scheduler.set_blocked({request, 0}, true);
  EXPECT_EQ(rig.step(), Plan());
  rig.scheduler.set_blocked({request, 0}, false);
  EXPECT_EQ(rig.step(), (Plan{{request, 5}}));
}

TEST(Resuming, GoesOnFromTheTokensOfEachSampleThatHasNotEnded) {
  Rig rig;
  const auto request =
      rig.scheduler.add({.prompt = counting(10),
                         .sample_count = 3,
                         .max_tokens = 5,
                         .answers = {counting(3, 10), std::nullopt, counting(1, 10)}});
  EXPECT_EQ(rig.step(), (Plan{{request, 13}, {request, 11}}));
  rig.drain();
  EXPECT_EQ(rig.answer_tokens[request], 2 + 4);
}

TEST(LongRope, RecomputesASequenceOnceWhenItPassesTheOriginalContext) {
  const auto rows_for = [](int prompt_tokens, int max_tokens) {
    Rig rig({.original_context = 40});
    rig.serve({counting(prompt_tokens), 1, max_tokens});
    return rig.rows;
  };
  EXPECT_EQ(rows_for(30, 11), 40);
  EXPECT_EQ(rows_for(30, 12), 40 + 41);
  EXPECT_EQ(rows_for(30, 100), 40 + 129);
  EXPECT_EQ(rows_for(41, 10), 50);
}

TEST(LongRope, RecomputesThePromptOnceForAllSamples) {
  Rig rig({.original_context = 400});
  rig.submit(400, 2, 8);
  rig.drain();
  EXPECT_EQ(rig.rows, 400 + 400 + 8);
}

TEST(LongRope, KeepsThePagesOfEachListOfFactorsApart) {
  Rig rig({.original_context = 40});
  EXPECT_EQ(rig.serve({counting(40), 1, 1}), 0);
  EXPECT_EQ(rig.serve({counting(41), 1, 1}), 0);
  EXPECT_EQ(rig.serve({counting(35), 1, 1}), 32);
  EXPECT_EQ(rig.serve({counting(60), 1, 1}), 32);
}

TEST(Drafts, AreKeptUpToTheFirstWrongOneEvenWithOneSlot) {
  Rig rig({.max_sequences = 1});
  const auto chat = rig.already_decoding(12);
  rig.scheduler.offer_drafts(0, std::vector{13, 14, 99, 16, 17});
  EXPECT_EQ(rig.step(), (Plan{{chat, 6}}));
  EXPECT_EQ(rig.answer_tokens[chat], 1 + 3);
  EXPECT_EQ(rig.pages_in_use(), 1);
  EXPECT_EQ(rig.scheduler.counters().draft_tokens, 5);
  EXPECT_EQ(rig.scheduler.counters().accepted_draft_tokens, 2);
}

TEST(Drafts, AreCutToTheBudgetTheContextAndTheFreePages) {
  const auto rows_taken = [](const RigOptions& options) {
    Rig rig(options);
    rig.already_decoding(10);
    rig.scheduler.offer_drafts(0, counting(30, 11));
    return rig.step()[0].second;
  };
  EXPECT_EQ(rows_taken({.step_tokens = 12}), 12);
  EXPECT_EQ(rows_taken({.context_tokens = 20}), 9);
  EXPECT_EQ(rows_taken({.original_context = 20}), 10);
  EXPECT_EQ(rows_taken({.pages = 2, .windows = {8}}), 22);
}

}  // namespace
}  // namespace plait::scheduler
