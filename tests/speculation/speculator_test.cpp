// The choice of draft lengths and branches, on a machine whose clock is invented.
#include "speculation/speculator.h"

#include <gmock/gmock.h>

#include <cmath>
#include <new>
#include <random>

#include "scheduler/rig.h"

namespace plait::speculation {
namespace {

struct Trial {
  double accuracy;
  double relative_cost;
  int streams = 1;
  int prompt_tokens = 60;
  double row_seconds = 0.01;  // Reading the weights takes 0.06.
  int tree_width = 1;

  double seconds(double rows) const { return std::hypot(0.06, rows * row_seconds); }
};

// A draft model that costs a fraction of the target, and is right with a fixed probability. If its
// first choice is wrong, its second has that probability too.
class InventedDrafter : public Drafter {
 public:
  InventedDrafter(const Trial& trial, double& clock) : trial_(trial), clock_(clock) {}

  double relative_cost() const override { return trial_.relative_cost; }
  void forget(int slot) override { computed_[slot] = 0; }
  Outlook outlook(const Sequence& sequence, const DraftLimits& limits) override {
    return {.max_drafts = 99, .backlog = backlog(sequence), .width = limits.width};
  }
  void catch_up(const Sequence& sequence, int positions) override {
    computed_[sequence.slot] += positions;
    clock_ += trial_.relative_cost * trial_.seconds(positions);
  }
  void propose(std::span<Proposal> proposals) override {
    std::map<int, int> rows_by_pass;
    bool is_found = false;
    for (Proposal& proposal : proposals) {
      const Sequence& sequence = *proposal.sequence;
      if (proposal.rank == 0) {
        rows_by_pass[0] += backlog(sequence);
        computed_[sequence.slot] = sequence.known() + proposal.length - 1;
        is_found = false;
      }
      for (int pass = 0; pass < proposal.length; ++pass) {
        ++rows_by_pass[pass];
        const bool right =
            double(random_() % 1000) < 1000 * trial_.accuracy && (pass > 0 || !is_found);
        is_found |= pass == 0 && right;
        proposal.tokens.push_back(right ? sequence.known() + pass : proposal.rank);
      }
    }
    for (const auto& [pass, rows] : rows_by_pass) {
      clock_ += trial_.relative_cost * trial_.seconds(rows);
    }
  }

 private:
  int backlog(const Sequence& sequence) {
    return std::max(sequence.known() - 1 - computed_[sequence.slot], 0);
  }

  Trial trial_;
  double& clock_;
  std::map<int, int> computed_;
  std::mt19937 random_{1};
};

// Times three rounds of requests for 128 tokens, from a cold start and with their prefill.
double seconds_to_serve(const Trial& trial, std::optional<int> draft_length) {
  double clock = 0;
  std::mt19937 noise(2);
  scheduler::Rig rig;
  rig.clock = [&](const backend::Batch& batch) {
    return trial.seconds(double(batch.tokens.size())) * (0.9 + 0.002 * double(noise() % 101));
  };
  const sampling::Settings settings;
  Speculator speculator(std::make_unique<InventedDrafter>(trial, clock),
                        {.fixed_length = draft_length.value_or(0),
                         .slots = 32,
                         .step_tokens = 512,
                         .settings_of = [&](auto) -> const sampling::Settings& { return settings; },
                         .now_seconds = [&] { return clock; },
                         .tree_width = trial.tree_width,
                         .branches = 8});
  for (int round = 0; round < 3; ++round) {
    for (int stream = 0; stream < trial.streams; ++stream) rig.submit(trial.prompt_tokens, 128);
    while (!rig.scheduler.idle()) {
      if (draft_length) speculator.offer_drafts(rig.scheduler);
      rig.step();
      clock += rig.last_seconds;
      speculator.learn(rig.scheduler, *rig.last_step, rig.last_seconds);
    }
  }
  return clock;
}

double speedup(const Trial& trial) {
  return seconds_to_serve(trial, std::nullopt) / seconds_to_serve(trial, 0);
}

struct Pair {
  std::int64_t drafts;
  std::int64_t accepted;
  int queueable_steps;
  int steps;
};

// A free drafter stands in front of a costly one, as n-grams do of an MTP head.
Pair serve_with_fallback(double free_accuracy, double costly_accuracy) {
  class FreeDrafter final : public InventedDrafter {
   public:
    using InventedDrafter::InventedDrafter;
    bool lets_steps_queue() const override { return true; }
    Outlook outlook(const Sequence& sequence, const DraftLimits& /*limits*/) override {
      return {.max_drafts = sequence.known() < 80 ? 0 : 99};
    }
  };
  double clock = 0;
  const Trial costly{costly_accuracy, 0.1};
  scheduler::Rig rig;
  rig.clock = [&](const backend::Batch& batch) {
    return costly.seconds(double(batch.tokens.size()));
  };
  const sampling::Settings settings;
  const Speculator::Options options{
      .fixed_length = 0,
      .slots = 32,
      .step_tokens = 512,
      .settings_of = [&](auto) -> const sampling::Settings& { return settings; },
      .now_seconds = [&] { return clock; }};
  Speculator::Options behind = options;
  behind.untried_rate = 0.6;
  behind.may_rest = true;
  Speculator speculator(
      std::make_unique<FreeDrafter>(Trial{free_accuracy, 1e-4}, clock), options,
      std::make_unique<Speculator>(std::make_unique<InventedDrafter>(costly, clock), behind));
  Pair pair{};
  for (int round = 0; round < 8; ++round) {
    rig.submit(60, 128);
    for (; !rig.scheduler.idle(); ++pair.steps) {
      speculator.offer_drafts(rig.scheduler);
      pair.queueable_steps += speculator.lets_steps_queue();
      rig.step();
      speculator.learn(rig.scheduler, *rig.last_step, rig.last_seconds);
    }
  }
  pair.drafts = rig.scheduler.counters().draft_tokens;
  pair.accepted = rig.scheduler.counters().accepted_draft_tokens;
  return pair;
}

TEST(Speculator, OfTwoDraftersTheOneThatIsMoreOftenRightDrafts) {
  const Pair only_costly = serve_with_fallback(0, 0.85);
  EXPECT_LT(only_costly.steps, 8 * 128 / 2);
  EXPECT_LT(serve_with_fallback(0.5, 0.85).steps, 1.15 * only_costly.steps);
  EXPECT_LT(serve_with_fallback(1, 0.85).steps, 0.7 * only_costly.steps);
  EXPECT_EQ(only_costly.queueable_steps, 0);
}

TEST(Speculator, AFallbackThatKeepsMissingRestsAndLetsStepsQueue) {
  const Pair useless = serve_with_fallback(0, 0);
  EXPECT_EQ(useless.accepted, 0);
  EXPECT_LT(useless.drafts, 20);
  EXPECT_GT(useless.queueable_steps, useless.steps / 2);
}

class FailingDrafter : public Drafter {
 public:
  double relative_cost() const override { return 0.1; }
  void forget(int /*slot*/) override {}
  Outlook outlook(const Sequence& /*sequence*/, const DraftLimits& /*limits*/) override {
    return {.max_drafts = 4};
  }
  void propose(std::span<Proposal> /*proposals*/) override { throw std::bad_alloc(); }
};

TEST(Speculator, GoesOnWithoutADrafterThatFails) {
  scheduler::Rig rig;
  const sampling::Settings settings;
  Speculator speculator(std::make_unique<FailingDrafter>(),
                        {.fixed_length = 4,
                         .slots = 32,
                         .step_tokens = 512,
                         .settings_of = [&](auto) -> const sampling::Settings& { return settings; },
                         .now_seconds = [] { return 0.0; }});
  const auto request = rig.submit(5, 20);
  while (!rig.scheduler.idle()) {
    speculator.offer_drafts(rig.scheduler);
    rig.step();
    speculator.learn(rig.scheduler, *rig.last_step, rig.last_seconds);
  }
  EXPECT_EQ(rig.answer_tokens[request], 20);
}

TEST(AdaptiveLength, LosesUnderFivePercentWithAnyDrafter) {
  for (const double accuracy : {0.0, 0.4, 0.7, 1.0}) {
    for (const double relative_cost : {1e-4, 0.08, 0.3, 1.0}) {
      for (const int streams : {1, 8}) {
        for (const int prompt_tokens : {30, 1500}) {
          for (const double row_seconds : {0.005, 0.04}) {
            EXPECT_GT(speedup({accuracy, relative_cost, streams, prompt_tokens, row_seconds}), 0.95)
                << accuracy << " " << relative_cost << " " << streams << " " << prompt_tokens << " "
                << row_seconds;
          }
        }
      }
    }
  }
}

TEST(AdaptiveLength, ComesCloseToTheBestFixedLength) {
  for (const Trial& trial :
       {Trial{.accuracy = 0.8, .relative_cost = 0.08},
        Trial{.accuracy = 0.5, .relative_cost = 1e-4},
        Trial{.accuracy = 0.95, .relative_cost = 1e-4},
        Trial{.accuracy = 0.8, .relative_cost = 0.08, .streams = 8, .row_seconds = 0.002}}) {
    EXPECT_GT(speedup(trial), 1.3);
    const double adaptive = seconds_to_serve(trial, 0);
    for (int length = 1; length <= 12; ++length) {
      EXPECT_GT(seconds_to_serve(trial, length) / adaptive, 0.85) << length;
    }
  }
}

TEST(AdaptiveLength, BranchesWhereRowsAreCheapAndLosesNothingWhereTheyAreNot) {
  const auto gain_from_trees = [](double row_seconds) {
    Trial trial{.accuracy = 0.5, .relative_cost = 0.02, .row_seconds = row_seconds};
    const double chains = seconds_to_serve(trial, 0);
    trial.tree_width = 4;
    return chains / seconds_to_serve(trial, 0);
  };
  EXPECT_GT(gain_from_trees(0.001), 1.05);
  EXPECT_GT(gain_from_trees(0.02), 0.95);
}

}  // namespace
}  // namespace plait::speculation
