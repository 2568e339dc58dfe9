// LongRoPE has its short factors up to the original context, and its long ones for a whole sequence
// that is longer. scripts/fixtures/longrope.py wrote the model, whose original context is 24.
#include <gmock/gmock.h>

#include <filesystem>

#include "base/file.h"
#include "base/json.h"
#include "engine/rig.h"
#include "engine/tools/perplexity.h"
#include "support/files.h"

namespace plait::test {
namespace {

Json longrope_expected() {
  return parse_json(read_file(fixture("longrope/expected.json")), "expected.json");
}

EngineConfig longrope_config(const std::string& overrides) {
  return config_for("../longrope", "quantization=f32;" + overrides);
}

void expect_near(const std::vector<Logprobs>& found, const Json& expected) {
  std::vector<float> values;
  values.reserve(found.size());
  for (const Logprobs& logprobs : found) values.push_back(logprobs.chosen.logprob);
  EXPECT_THAT(values,
              testing::Pointwise(testing::FloatNear(1e-4F), expected.get<std::vector<float>>()));
}

// Copies a model, with some keys of its config replaced.
void copy_with_config(const std::string& model, const TempDir& to, const Json& changes) {
  std::filesystem::copy(fixture(model), to.path(), std::filesystem::copy_options::recursive);
  Json config = parse_json(read_file(to.path() / "config.json"), model);
  config.update(changes);
  to.write("config.json", config.dump());
}

Json longrope_settings(const Json& short_factors, const Json& long_factors) {
  return {{"original_max_position_embeddings", 24},
          {"rope_scaling",
           {{"rope_type", "longrope"},
            {"short_factor", short_factors},
            {"long_factor", long_factors}}}};
}

TEST(LongRope, GivesTransformersTokensAndLogprobsBeforeAcrossAndPastTheOriginalContext) {
  const Json cases = longrope_expected()["greedy"];
  for (const char* options : {"", "context_window_size=64", "prefill_chunk_size=5"}) {
    SCOPED_TRACE(options);
    Engine engine(longrope_config(options));
    for (const Json& expected : cases) {
      const Result result = run(engine, {.prompt = expected["prompt"].get<std::vector<TokenId>>(),
                                         .config = {.max_tokens = 12,
                                                    .temperature = 0,
                                                    .ignore_eos = true,
                                                    .logprobs = 0,
                                                    .prompt_logprobs = 0}});
      SCOPED_TRACE(expected["prompt"].size());
      EXPECT_EQ(result.answers.at(0).tokens, expected["tokens"].get<std::vector<TokenId>>());
      expect_near(result.answers.at(0).logprobs, expected["logprobs"]);
      expect_near(result.prompt_logprobs, expected["prompt_logprobs"]);
    }
  }
}

TEST(LongRope, GivesTransformersPerplexity) {
  const Json expected = longrope_expected()["perplexity"];
  const auto result = engine::measure_perplexity(
      longrope_config(""), expected["text"].get<std::string>(), {.chunks = 1});
  EXPECT_NEAR(result.perplexity.value / expected["value"].get<double>(), 1, 1e-4);
}

// The prompts begin alike, so short and long sequences meet in the prefix cache. The biases make
// answers repeat themselves, which gives n-grams something to find.
std::vector<Request> requests_around_the_boundary() {
  std::vector<Request> requests;
  for (const int length : {3, 17, 22, 23, 24, 25, 40}) {
    requests.push_back({.prompt = random_prompt(length, 1),
                        .config = {.n = 1 + length % 3,
                                   .max_tokens = 30,
                                   .seed = length,
                                   .ignore_eos = true,
                                   .logprobs = 1}});
    if (length % 2 == 1) requests.back().config.logit_bias = {{70, 100}, {71, 100}};
  }
  return requests;
}

// Runs the requests twice, so that the second time finds a warm cache.
EngineStats expect_answers_as_alone(const std::string& model, const std::string& options) {
  SCOPED_TRACE(options);
  Engine alone(config_for(model, "max_num_sequence=1;prefix_cache_mode=disable"));
  const std::vector<Result> expected = run_together(alone, requests_around_the_boundary());
  Engine engine(config_for(model, options));
  for (int round = 0; round < 2; ++round) {
    const std::vector<Result> results = run_together(engine, requests_around_the_boundary());
    for (size_t index = 0; index < results.size(); ++index) {
      EXPECT_EQ(results[index].error, "");
      EXPECT_EQ(results[index].answers, expected[index].answers) << "request " << index;
    }
  }
  return engine.stats();
}

TEST(LongRope, KeepsItsBitsWithSamplesChunksThePrefixCacheAndPreemption) {
  EXPECT_GT(expect_answers_as_alone("../longrope", "").cached_prompt_tokens, 0);
  const char* cramped = "prefill_chunk_size=7;max_total_sequence_length=112";
  EXPECT_GT(expect_answers_as_alone("../longrope", cramped).preemptions, 0);
}

TEST(LongRope, KeepsItsBitsWithDraftsAndAsItsOwnDraftIsAlwaysRight) {
  const EngineStats ngram =
      expect_answers_as_alone("../longrope", "spec_draft_length=5;speculative_mode=ngram");
  EXPECT_GT(ngram.draft_tokens_accepted, 0);

  const std::string drafted =
      "spec_draft_length=5;additional_models=" + fixture("longrope").string();
  const EngineStats own = expect_answers_as_alone("../longrope", drafted);
  EXPECT_GT(own.draft_tokens, 400);
  EXPECT_EQ(own.draft_tokens_accepted, own.draft_tokens);
  EXPECT_GT(expect_answers_as_alone("llama", drafted).draft_tokens, 400);
}

TEST(LongRope, KeepsItsBitsWithDraftHeads) {
  const Json config = parse_json(read_file(fixture("models/llama/config.json")), "llama");
  const size_t pairs = config.value("head_dim", config["hidden_size"].get<size_t>() /
                                                    config["num_attention_heads"].get<size_t>()) /
                       2;
  const TempDir model;
  copy_with_config("models/llama", model,
                   longrope_settings(std::vector(pairs, 1.0), std::vector(pairs, 4.0)));
  for (const char* head : {"heads/eagle", "heads/medusa"}) {
    const std::string drafted = "spec_draft_length=3;additional_models=" + fixture(head).string();
    EXPECT_GT(expect_answers_as_alone(model.path(), drafted).draft_tokens, 400);
  }
}

TEST(LongRope, EmbedsEachInputWithTheFactorsForItsWholeLength) {
  const auto embed = [](const Json& short_factors, const Json& long_factors, int tokens) {
    const TempDir model;
    copy_with_config("embeddings/qwen3", model, longrope_settings(short_factors, long_factors));
    Engine engine(config_for(model.path(), "prefill_chunk_size=16"));
    engine.add_embedding_request({1, random_prompt(tokens, 1)});
    std::vector<RequestOutput> outputs;
    while (outputs.empty()) outputs = engine.step();
    return outputs[0].embedding;
  };
  const Json low = {1, 1, 2, 2};
  const Json high = {2, 4, 8, 16};
  EXPECT_EQ(embed(low, high, 24), embed(low, low, 24));
  EXPECT_EQ(embed(low, high, 25), embed(high, high, 25));
  EXPECT_NE(embed(low, high, 25), embed(low, low, 25));
}

}  // namespace
}  // namespace plait::test
