// A model with recurrent layers gives the same tokens with samples, preemption and drafts.
#include <gmock/gmock.h>

#include "base/units.h"
#include "engine/rig.h"
#include "support/files.h"

namespace plait::test {
namespace {

// Biases make some answers repeat themselves, which gives n-grams something to find.
std::vector<Request> long_answers() {
  std::vector<Request> requests = {
      {.prompt = random_prompt(15, 1), .config = {.temperature = 0}},
      {.prompt = random_prompt(48, 2), .config = {.n = 5, .seed = 5}},
      {.prompt = random_prompt(37, 2), .config = {.seed = 6}},
      {.prompt = random_prompt(3, 3),
       .config = {.n = 2, .temperature = 2, .logit_bias = {{70, 100}, {71, 100}}, .seed = 7}}};
  for (Request& request : requests) {
    request.config.max_tokens = 60;
    request.config.ignore_eos = true;
    request.config.logprobs = 2;
  }
  return requests;
}

// Runs them twice, so that the second time finds snapshots.
EngineStats expect_solo_answers(const std::string& model, const std::string& options) {
  SCOPED_TRACE(options);
  Engine alone(config_for(model, "max_num_sequence=1;prefix_cache_mode=disable"));
  const std::vector<Result> expected = run_together(alone, long_answers());
  Engine engine(config_for(model, options));
  for (int round = 0; round < 2; ++round) {
    const std::vector<Result> results = run_together(engine, long_answers());
    for (size_t index = 0; index < results.size(); ++index) {
      EXPECT_EQ(results[index].error, "");
      EXPECT_EQ(results[index].answers, expected[index].answers) << "request " << index;
    }
  }
  return engine.stats();
}

std::string drafted_by(const std::string& model) {
  return "additional_models=" + (fixture("models") / model).string() + ";";
}

constexpr const char* kTightPool = "max_num_sequence=8;max_total_sequence_length=160";

TEST(Recurrent, SamplesRunTogetherOrInWaves) {
  expect_solo_answers("qwen3_5", "max_num_sequence=9;threads=2");
  EXPECT_GT(expect_solo_answers("qwen3_5", "max_num_sequence=2").cached_prompt_tokens, 0);
}

TEST(Recurrent, PreemptedSamplesAreRecomputed) {
  EXPECT_GT(expect_solo_answers("qwen3_5", kTightPool).preemptions, 0);
}

TEST(Recurrent, RejectedDraftsLeaveNoTrace) {
  for (const std::string& drafter : {std::string("speculative_mode=ngram;"), drafted_by("llama")}) {
    for (const char* limits : {"max_num_sequence=3", kTightPool}) {
      const EngineStats stats =
          expect_solo_answers("qwen3_5", drafter + "spec_draft_length=6;" + limits);
      EXPECT_GT(stats.draft_tokens_accepted, 0);
      EXPECT_LT(stats.draft_tokens_accepted, stats.draft_tokens);
    }
  }
}

TEST(Recurrent, EveryOtherKindOfStateSurvivesDraftsPreemptionAndThePrefixCache) {
  for (const char* model : {"granitemoehybrid", "kimi_linear", "lfm2", "rwkv5"}) {
    const EngineStats stats = expect_solo_answers(
        model, std::string("speculative_mode=ngram;spec_draft_length=6;") + kTightPool);
    EXPECT_GT(stats.preemptions, 0) << model;
    EXPECT_GT(expect_solo_answers(model, "max_num_sequence=2").cached_prompt_tokens, 0) << model;
    EXPECT_GT(stats.draft_tokens_accepted, 0) << model;
    EXPECT_LT(stats.draft_tokens_accepted, stats.draft_tokens) << model;
  }
}

TEST(Recurrent, AsItsOwnDraftItIsAlwaysRight) {
  for (const std::string limits : {"spec_draft_length=20", "spec_draft_length=3;max_num_sequence=2",
                                   "spec_draft_length=5;prefill_chunk_size=4"}) {
    const EngineStats stats = expect_solo_answers("qwen3_5", drafted_by("qwen3_5") + limits);
    EXPECT_GT(stats.draft_tokens, 100);
    EXPECT_EQ(stats.draft_tokens_accepted, stats.draft_tokens);
  }
  const EngineStats stats =
      expect_solo_answers("qwen3_5", drafted_by("qwen3_5") + "spec_draft_length=5;" + kTightPool);
  EXPECT_GT(stats.preemptions, 0);
  EXPECT_EQ(stats.draft_tokens_accepted, stats.draft_tokens);
}

TEST(Recurrent, AsADraftItTakesBackItsOwnWrongGuesses) {
  const EngineStats stats =
      expect_solo_answers("llama", drafted_by("qwen3_5") + "spec_draft_length=6");
  EXPECT_LT(stats.draft_tokens_accepted, stats.draft_tokens);
}

// transformers' defaults are the sizes of Qwen3.5-9B.
TEST(RecurrentPlan, CountsStatesExactlyAndHasFewerInLessMemory) {
  const TempDir folder;
  folder.write("config.json", R"({"model_type": "qwen3_5", "text_config": {}})");
  const auto plan_within = [&](std::int64_t bytes, std::optional<int> sequences = {}) {
    EngineConfig config{.model = folder.path(), .threads = 1};
    config.memory_limit = bytes;
    config.max_num_sequence = sequences;
    return plan_memory(config);
  };
  // For each of 24 layers: 19 rows of 8,192 convolved columns, and 32 heads that each have a matrix
  // and a journal of 16 keys, updates and decays.
  constexpr std::int64_t kStateBytes = 24 * 4 * (19 * 8192 + 32 * (128 * 128 + 16 * 257));
  constexpr std::int64_t kTokenBytes = 8 * 2 * 4 * 256 * 2;

  const MemoryPlan roomy = plan_within(64 * kGiB);
  const MemoryPlan tight = plan_within(roomy.weights_bytes + 512 * kMiB);
  const MemoryPlan asked = plan_within(64 * kGiB, 100);
  EXPECT_EQ(roomy.max_num_sequence, 32);
  EXPECT_LT(tight.max_num_sequence, 4);
  EXPECT_EQ(asked.max_num_sequence, 100);
  for (const MemoryPlan& plan : {roomy, tight, asked}) {
    const int states = plan.models[0].recurrent_states;
    EXPECT_GT(states, plan.max_num_sequence);
    EXPECT_EQ(plan.kv_cache_bytes, states * kStateBytes + plan.kv_cache_tokens * kTokenBytes);
    EXPECT_LE(plan.total_bytes, plan.budget_bytes);
  }
  EXPECT_THAT(describe(roomy), testing::HasSubstr("32,768 tokens and 43 recurrent states"));
}

}  // namespace
}  // namespace plait::test
