// Same request, same tokens with drafters, recurrent states and a q8 cache, in the fewest tokens
// that cross a page, fork and preempt. A software Vulkan driver decodes only about 50 tokens a
// second.
#include <gmock/gmock.h>

#include "engine/rig.h"
#include "support/files.h"

namespace plait::test {
namespace {

// The bias makes an answer repeat itself, which gives n-grams something to find.
std::vector<std::vector<Answer>> brief_answers(Engine& engine) {
  std::vector<Request> requests = {
      {.prompt = random_prompt(14, 1), .config = {.temperature = 0, .logprobs = 2}},
      {.prompt = random_prompt(15, 2),
       .config = {.n = 2,
                  .temperature = 2,
                  .logit_bias = {{70, 100}, {71, 100}},
                  .seed = 7,
                  .logprobs = 0}}};
  for (Request& request : requests) {
    request.config.max_tokens = 21;
    request.config.ignore_eos = true;
  }
  std::vector<std::vector<Answer>> all;
  for (const Result& result : run_together(engine, requests)) {
    EXPECT_EQ(result.error, "");
    all.push_back(result.answers);
  }
  return all;
}

// Each drafter is a fixture or "ngram". Returns the number of preemptions.
std::int64_t expect_brief_answers_alike(const std::string& model, const std::string& options,
                                        const std::vector<std::string>& drafters) {
  Engine alone(config_for(model, options + "max_num_sequence=1;prefix_cache_mode=disable"));
  const auto expected = brief_answers(alone);
  std::int64_t preemptions = 0;
  for (const std::string& drafter : drafters) {
    SCOPED_TRACE(drafter);
    std::string drafting =
        options +
        "spec_draft_length=2;spec_tree_width=2;max_num_sequence=3;max_total_seq_length=64;";
    drafting += drafter == "ngram" ? "speculative_mode=ngram"
                                   : "additional_models=" + fixture(drafter).string();
    Engine engine(config_for(model, drafting));
    EXPECT_EQ(brief_answers(engine), expected);
    EXPECT_GT(engine.stats().draft_tokens, 0);
    preemptions += engine.stats().preemptions;
  }
  return preemptions;
}

TEST(Brief, EachDrafterKeepsTheTokens) {
  EXPECT_GT(
      expect_brief_answers_alike("llama", "",
                                 {"ngram", "models/llama", "models/llama-draft", "models/qwen3_5",
                                  "heads/eagle", "heads/eagle3-speculators", "heads/medusa"}),
      0);
}

TEST(Brief, RecurrentStatesKeepThemThroughDraftsAndPreemption) {
  EXPECT_GT(expect_brief_answers_alike("qwen3_5", "", {"ngram", "models/llama", "models/qwen3_5"}),
            0);
}

TEST(Brief, AQ8CacheKeepsThem) {
  const std::string q8 = "kv_cache_dtype=q8;prefill_chunk_size=7;";
  EXPECT_GT(expect_brief_answers_alike("llama", q8, {"heads/eagle"}), 0);
  expect_brief_answers_alike("mistral", q8, {"heads/eagle-windowed"});
  expect_brief_answers_alike("gemma2", q8, {"models/gemma2"});
}

}  // namespace
}  // namespace plait::test
