// No client can starve another, however many samples or prompts it has.
#include <gtest/gtest.h>

#include "scheduler/rig.h"

namespace plait::scheduler {
namespace {

constexpr std::uint64_t kList = 7;

TEST(Fairness, ASmallRequestTakesASlotFromALargeOneAtOnce) {
  for (const int slots : {2, 3, 32}) {
    Rig rig({.max_sequences = slots});
    const auto large = rig.submit(20, 100, 320);
    for (int step = 0; step < 10; ++step) rig.step();
    EXPECT_EQ(std::ssize(rig.scheduler.running()), slots);

    EXPECT_EQ(rig.step_until_answered(rig.submit(5, 1)), 1);
    EXPECT_EQ(std::ssize(rig.step()), slots) << "the slot is lent again";
    rig.drain();
    EXPECT_EQ(rig.answer_tokens[large], 32000);
    EXPECT_EQ(rig.scheduler.counters().reclaimed_slots, 1);
    EXPECT_EQ(rig.scheduler.counters().preemptions, 0);
  }
}

TEST(Fairness, WithOneSlotOrFewPagesItWaitsForOneSampleToEnd) {
  for (const RigOptions& options : {RigOptions{.max_sequences = 1}, RigOptions{.pages = 9}}) {
    Rig rig(options);
    rig.submit(20, 100, 320);
    for (int step = 0; step < 250; ++step) rig.step();
    EXPECT_LE(rig.step_until_answered(rig.submit(40, 1)), 101);
  }
}

TEST(Fairness, ThePromptsOfAListCountAsOneClient) {
  Rig rig({.max_sequences = 4});
  for (int prompt = 0; prompt < 100; ++prompt) rig.submit(20, 100, 1, kList);
  rig.step();
  EXPECT_EQ(rig.step_until_answered(rig.submit(5, 1)), 1);
}

TEST(Fairness, ALongerPromptWaitsForOnePrefillOfAList) {
  Rig rig({.step_tokens = 64});
  for (int prompt = 0; prompt < 100; ++prompt) rig.submit(640, 1, 1, kList);
  rig.step();
  // Ten steps for the list's first prompt, and then at least half of each step.
  EXPECT_LE(rig.step_until_answered(rig.submit(700, 1)), 10 + 700 / 32 + 1);
}

TEST(Fairness, AStreamOfSmallRequestsLeavesALargeOneItsTurns) {
  Rig rig({.max_sequences = 8});
  const auto large = rig.submit(5, 10, 100);
  int steps = 0;
  for (; rig.answer_tokens[large] < 1000; ++steps) {
    while (rig.scheduler.counters().requests_waiting < 8) rig.submit(5, 10);
    rig.step();
  }
  // It has 25 turns of four samples. Each takes ten steps, after a wait for eight small requests.
  EXPECT_LE(steps, 25 * (10 + 20));
}

TEST(Fairness, LargeRequestsDivideTheSlotsEvenly) {
  Rig rig({.max_sequences = 12});
  const auto requests = {rig.submit(5, 10, 300), rig.submit(5, 10, 300), rig.submit(5, 10, 300)};
  for (int step = 0; step < 300; ++step) rig.step();
  const auto mean = static_cast<double>(rig.scheduler.counters().generated_tokens) / 3;
  for (const RequestId request : requests) EXPECT_NEAR(rig.answer_tokens[request], mean, mean / 20);
}

TEST(Fairness, RequestsOfAFewSamplesKeepTheirOrderAndComputeTheirPromptsOnce) {
  Rig rig({.max_sequences = 8, .pages = 64});
  for (int request = 0; request < 50; ++request) rig.submit(160, 10, 4);
  for (RequestId request = 0; request < 48; ++request) {
    rig.step_until_answered(request, 40);
    EXPECT_LT(rig.answer_tokens[request + 2], 40);
  }
  rig.drain();
  EXPECT_EQ(rig.rows, 50 * (160 + 4 * 9));
}

TEST(Fairness, AFullPoolPreemptsTheClientWithTheMostSamples) {
  Rig rig({.pages = 24});
  rig.submit(16, 100, 6);
  for (int step = 0; step < 20; ++step) rig.step();
  EXPECT_EQ(rig.step_until_answered(rig.submit(1, 60), 60), 60);
  EXPECT_GT(rig.scheduler.counters().preemptions, 0);
}

}  // namespace
}  // namespace plait::scheduler
