// Speculation changes the speed and never the text. These also test its start-up errors and its
// memory plan.
#include <gmock/gmock.h>

#include <fstream>
#include <sstream>

#include "base/units.h"
#include "engine/rig.h"
#include "support/errors.h"
#include "support/files.h"

namespace plait::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

// `drafter` is "ngram", a fixture model or "../heads/NAME".
EngineConfig drafting(const std::string& model, const std::string& drafter, int length,
                      const std::string& overrides = "") {
  EngineConfig config = config_for(model, overrides);
  config.spec_draft_length = length;
  if (drafter == "ngram") {
    config.speculative_mode = SpeculativeMode::ngram;
  } else {
    config.speculative_mode.reset();
    config.additional_models = {fixture("models") / drafter};
  }
  return config;
}

// These are greedy or seeded, with samples, penalties and logprobs. Biases make answers repeat
// themselves.
std::vector<Request> mixed_requests(int max_tokens) {
  const std::map<TokenId, float> few_tokens = {{70, 100}, {71, 100}};
  std::vector<Request> requests = {
      {.prompt = random_prompt(20, 1), .config = {.temperature = 0, .logprobs = 2}},
      {.prompt = random_prompt(37, 2), .config = {.n = 3, .temperature = 1, .seed = 5}},
      {.prompt = random_prompt(37, 2),
       .config = {.temperature = 0.8F, .top_k = 9, .frequency_penalty = 0.5F, .seed = 6}},
      {.prompt = random_prompt(3, 3),
       .config = {.n = 2, .temperature = 2, .logit_bias = few_tokens, .seed = 7, .logprobs = 0}},
      {.prompt = random_prompt(16, 4),
       .config = {.temperature = 0, .repetition_penalty = 1.2F, .logit_bias = few_tokens}}};
  for (Request& request : requests) {
    request.config.max_tokens = max_tokens;
    request.config.ignore_eos = true;
  }
  return requests;
}

std::vector<std::vector<Answer>> answers(Engine& engine, const std::vector<Request>& requests) {
  std::vector<std::vector<Answer>> all;
  for (const Result& result : run_together(engine, requests)) {
    EXPECT_EQ(result.error, "");
    all.push_back(result.answers);
  }
  return all;
}

std::vector<std::vector<Answer>> plain_answers(const std::string& model,
                                               const std::vector<Request>& requests) {
  Engine engine(config_for(model, "speculative_mode=disable"));
  return answers(engine, requests);
}

constexpr std::array kLlamaDrafters = {
    "ngram",          "llama-draft", "llama", "../heads/eagle", "../heads/eagle3-speculators",
    "../heads/medusa"};

TEST(Speculation, KeepsTokensAndLogprobsAtEveryBatchLimitAndDraftLength) {
  const auto requests = mixed_requests(14);
  const auto expected = plain_answers("llama", requests);
  for (const std::string drafter : kLlamaDrafters) {
    for (int sequences = 1; sequences <= 8; ++sequences) {
      for (int length = 1; length <= 8; ++length) {
        SCOPED_TRACE(testing::Message() << drafter << " " << sequences << " " << length);
        EngineConfig config = drafting("llama", drafter, length);
        config.max_num_sequence = sequences;
        Engine engine(config);
        ASSERT_EQ(answers(engine, requests), expected);
        const EngineStats stats = engine.stats();
        EXPECT_GT(stats.draft_tokens, 0);
        EXPECT_EQ(stats.draft_tokens_accepted == stats.draft_tokens, drafter == "llama");
      }
    }
  }
}

TEST(Speculation, EachDrafterKeepsThemAloneAndInACrampedBatch) {
  auto requests = mixed_requests(36);
  requests.erase(requests.begin() + 1, requests.begin() + 3);
  const auto expected = plain_answers("llama", requests);
  std::int64_t preemptions = 0;
  for (const std::string drafter : kLlamaDrafters) {
    for (const std::string limits : {"max_num_sequence=1", "max_total_seq_length=96"}) {
      SCOPED_TRACE(testing::Message() << drafter << " " << limits);
      Engine engine(drafting("llama", drafter, 4, limits));
      ASSERT_EQ(answers(engine, requests), expected);
      EXPECT_GT(engine.stats().draft_tokens, 0);
      preemptions += engine.stats().preemptions;
    }
  }
  EXPECT_GT(preemptions, 0);
}

TEST(Speculation, KeepsThemWithWindowsPreemptionTinyStepsAndAdaptiveLengths) {
  const auto requests = mixed_requests(60);
  const std::map<std::string, std::vector<std::string>> heads = {
      {"llama", {"eagle", "medusa"}},
      {"mistral", {"eagle-windowed"}},
      {"qwen2", {"eagle3", "medusa-options"}}};
  std::int64_t preemptions = 0;
  for (const std::string model : {"llama", "mistral", "qwen2"}) {
    const auto expected = plain_answers(model, requests);
    std::vector<std::string> drafters = {"ngram", "gpt2", model};
    for (const std::string& head : heads.at(model)) drafters.push_back("../heads/" + head);
    for (const std::string& drafter : drafters) {
      for (const std::string limits :
           {"max_total_seq_length=112", "prefill_chunk_size=3;prefix_cache_mode=disable"}) {
        for (const int length : {0, 5}) {
          SCOPED_TRACE(testing::Message() << model << " " << drafter << " " << limits << length);
          Engine engine(drafting(model, drafter, length, limits));
          ASSERT_EQ(answers(engine, requests), expected);
          const EngineStats stats = engine.stats();
          preemptions += stats.preemptions;
          EXPECT_TRUE(length == 0 || stats.draft_tokens > 0);
          EXPECT_TRUE(drafter != model || stats.draft_tokens_accepted == stats.draft_tokens);
        }
      }
    }
  }
  EXPECT_GT(preemptions, 0);
}

// Three tokens have all the weight, so a second or third choice is often right.
std::vector<Request> requests_for_trees() {
  const GenerationConfig few{.max_tokens = 24,
                             .temperature = 2,
                             .logit_bias = {{70, 100}, {71, 100}, {72, 100}},
                             .seed = 7,
                             .ignore_eos = true};
  std::vector<Request> requests(3, {.prompt = random_prompt(30, 1), .config = few});
  requests[0].config.n = 2;
  requests[1].config.frequency_penalty = 1.5F;
  requests[1].config.logprobs = 1;
  requests[2].config.logit_bias = {};
  requests[2].config.constraint = Constraint{Constraint::Kind::regex, "(1[23]|4[56]7|8)+"};
  return requests;
}

TEST(Speculation, TreesKeepThemAndGetMoreDraftsAcceptedThanChains) {
  const auto requests = requests_for_trees();
  const std::map<std::string, std::vector<std::string>> drafters = {
      {"llama", {"ngram", "llama-draft", "qwen3_5", "../heads/eagle", "../heads/medusa"}},
      {"mistral", {"ngram", "../heads/eagle-windowed"}},
      {"qwen3_5", {"ngram", "llama-draft"}}};
  std::int64_t preemptions = 0;
  for (const auto& [model, names] : drafters) {
    const auto expected = plain_answers(model, requests);
    for (const std::string& drafter : names) {
      SCOPED_TRACE(testing::Message() << model << " " << drafter);
      const auto stats_with = [&, name = model](const std::string& options) {
        Engine engine(drafting(name, drafter, 3, options));
        EXPECT_EQ(answers(engine, requests), expected) << options;
        return engine.stats();
      };
      EXPECT_GT(stats_with("spec_tree_width=3").draft_tokens_accepted,
                stats_with("").draft_tokens_accepted);
      preemptions += stats_with("spec_tree_width=3;max_total_seq_length=112").preemptions;
    }
  }
  EXPECT_GT(preemptions, 0);
}

TEST(Speculation, EveryDrafterSkipsThroughForcedText) {
  const std::string text = "the rain in the end, the time in the rain";
  Request request{.prompt = random_prompt(9, 1), .config = {.temperature = 0, .logprobs = 1}};
  request.config.constraint = Constraint{Constraint::Kind::text, text};
  // These stand for a trained model's liking for the usual tokens.
  Engine plain(config_for("llama"));
  const std::vector<TokenId> usual = plain.tokenize(text, false);
  for (const TokenId token : usual) {
    request.config.logit_bias[token] = 20.0F * static_cast<float>(plain.token_bytes(token).size());
  }
  const auto expected = answers(plain, {request});
  ASSERT_EQ(expected[0][0].tokens, usual);
  for (const std::string drafter : {"ngram", "llama-draft", "../heads/medusa"}) {
    Engine engine(drafting("llama", drafter, 32));
    engine.add_request(request);
    Results results;
    gather(engine.step(), results);
    gather(engine.step(), results);
    EXPECT_TRUE(results[0].finished) << drafter;
    EXPECT_EQ(results[0].answers, expected[0]);
  }
}

TEST(Speculation, AnEarlierAnswerDraftsOnlyForItsCacheSalt) {
  const auto accepted_after = [](const std::string& salt, const std::string& options) {
    Engine engine(drafting("llama", "ngram", 8, options));
    Request request{.prompt = random_prompt(9, 1),
                    .config = {.max_tokens = 28, .temperature = 2, .seed = 1, .ignore_eos = true}};
    run(engine, request);
    request.config.cache_salt = salt;
    run(engine, request);
    return engine.stats().draft_tokens_accepted;
  };
  EXPECT_GE(accepted_after("", ""), 24);
  EXPECT_LT(accepted_after("another", ""), 4);
  EXPECT_LT(accepted_after("", "prefix_cache_mode=disable"), 4);
}

TEST(Speculation, TakesAPromptWithIdsThatTheDraftLacks) {
  const std::vector<Request> requests = {
      {.prompt = {5, 415, 400, 9}, .config = {.max_tokens = 9, .temperature = 0}}};
  Engine engine(drafting("llama-draft", "gpt2", 3));
  EXPECT_EQ(answers(engine, requests), plain_answers("llama-draft", requests));
}

TEST(Speculation, StopsDraftingAtTheDraftsOwnContext) {
  const std::vector<Request> requests = {
      {.prompt = random_prompt(248, 1),
       .config = {.max_tokens = 50, .temperature = 0, .ignore_eos = true}}};
  Engine engine(drafting("llama", "llama-draft", 4));
  EXPECT_EQ(answers(engine, requests), plain_answers("llama", requests));
  EXPECT_GT(engine.stats().draft_tokens, 0);
  EXPECT_LE(engine.stats().draft_tokens, 8 * 4);
}

TEST(Speculation, BacksOffFromAUselessDraft) {
  Engine engine(drafting("llama", "llama-draft", 0));
  run(engine, {.prompt = random_prompt(9, 1),
               .config = {.max_tokens = 200, .temperature = 0, .ignore_eos = true}});
  EXPECT_LT(engine.stats().draft_tokens, 20);
}

TEST(Speculation, CutsAtAStopStringEarlyInARunOfAcceptedTokens) {
  Request request{.prompt = random_prompt(20, 1),
                  .config = {.max_tokens = 12, .temperature = 0, .logprobs = 0}};
  Engine engine(drafting("llama", "llama", 8));
  const std::vector<TokenId> tokens = run(engine, request).answers[0].tokens;
  request.config.stop = {engine.detokenize(std::vector{tokens[1], tokens[2]})};
  const auto stopped = answers(engine, {request});
  EXPECT_EQ(stopped, plain_answers("llama", {request}));
  EXPECT_EQ(stopped[0][0].finish_reason, FinishReason::stop_string);
  EXPECT_LE(stopped[0][0].tokens.size(), 3U);
}

TEST(Speculation, DraftsByNgramUnlessToldOtherwise) {
  EngineConfig config = config_for("llama", "spec_draft_length=4");
  config.speculative_mode.reset();
  Engine engine(config);
  engine.add_request({1, {50, 50, 50}, {.max_tokens = 20, .logit_bias = {{50, 100}}}});
  while (engine.has_work()) engine.step();
  EXPECT_GE(engine.stats().draft_tokens_accepted, 12);
}

TEST(Speculation, OptionsThatMakeNoSenseNameTheirCure) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"speculative_mode=small_draft", "Name it with --additional-models"},
      {"speculative_mode=eagle", "Name it with --additional-models"},
      {"speculative_mode=disable;spec_draft_length=4", "--speculative-mode ngram"},
      {"speculative_mode=ngram;additional_models=x", "no use for --additional-models"}};
  EXPECT_THAT(error_of([] {
                plan_memory({.model = "m", .additional_models = {"x", "y"}});
              }),
              HasSubstr("only one"));
  for (const auto& wrong : cases) {
    EXPECT_THAT(error_of([&] { Engine(config_for("llama", wrong.first)); }),
                HasSubstr(wrong.second));
  }
}

TEST(Speculation, RefusesADraftWithAnotherTokenizer) {
  const TempDir folder;
  std::filesystem::copy(fixture("models/llama-draft"), folder.path());
  std::stringstream original;
  original << std::ifstream(folder.path() / "tokenizer.json").rdbuf();
  std::string swapped = original.str();
  const size_t one = swapped.find("\"Q\":");
  const size_t other = swapped.find("\"Z\":");
  std::swap(swapped.at(one + 1), swapped.at(other + 1));
  folder.write("tokenizer.json", swapped);

  const EngineConfig config = config_for("llama", "additional_models=" + folder.path().string());
  EXPECT_THAT(error_of([&] { Engine{config}; }),
              AllOf(HasSubstr("tokenizers differ"), HasSubstr("--speculative-mode ngram")));
}

TEST(SpeculationPlan, AModelThatIsItsOwnDraftHasItsWeightsOnce) {
  const MemoryPlan alone = plan_memory(config_for("llama"));
  const MemoryPlan doubled = plan_memory(drafting("llama", "../models/llama/", 4));
  EXPECT_EQ(doubled.weights_bytes, alone.weights_bytes);
  EXPECT_EQ(doubled.kv_cache_bytes, 2 * alone.kv_cache_bytes);
}

TEST(SpeculationPlan, Llama13BWithA7BDraftFitsIn16GiBAndIsModestIn64) {
  SKIP_WITHOUT(shared_data("configs/llama-2-13b"));
  const auto plan_within = [](std::int64_t gibibytes) {
    return plan_memory({.model = shared_data("configs/llama-2-13b"),
                        .quantization = Quantization::q4,
                        .memory_limit = gibibytes * kGiB,
                        .additional_models = {shared_data("configs/llama-2-7b")}});
  };
  const MemoryPlan tight = plan_within(16);
  EXPECT_LE(tight.total_bytes, 16 * kGiB);
  EXPECT_GE(tight.kv_cache_tokens, 10 * 256);
  EXPECT_GE(tight.max_num_sequence, 10);
  ASSERT_EQ(tight.models.size(), 2U);
  // Keys and values of 32 layers, 4,096 wide, in 16 bits.
  EXPECT_EQ(tight.models[1].kv_cache_bytes,
            std::int64_t{tight.kv_cache_tokens} * 2 * 32 * 4096 * 2);
  EXPECT_LT(plan_within(64).total_bytes, 24 * kGiB);
  EXPECT_THAT(error_of([&] { plan_within(8); }),
              AllOf(HasSubstr("llama-2-13b at q4"), HasSubstr("llama-2-7b at q4"),
                    HasSubstr("total"), HasSubstr("leave out --additional-models")));
}

}  // namespace
}  // namespace plait::test
