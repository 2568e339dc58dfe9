// Constrained answers in the engine, and an engine that loses its device.
#include <gmock/gmock.h>

#include "engine/rig.h"
#include "support/errors.h"
#include "support/files.h"
#include "text/pattern.h"

namespace plait::test {
namespace {

using testing::HasSubstr;

Constraint matching(std::string regex) { return {Constraint::Kind::regex, std::move(regex)}; }

bool matches_whole(const std::string& regex, const std::string& text) {
  return text::Pattern::regex("\\A(?:" + regex + ")\\z").occurs_in(text);
}

constexpr const char* kSentences = "((the|a) (rain|end|time)[,;] ){4,9}[0-9]{3}!";

std::vector<Request> constrained_requests() {
  const Constraint list{Constraint::Kind::json_schema,
                        R"({"items": {"enum": ["the rain", 7]}, "minItems": 4, "maxItems": 6})"};
  const Constraint words = matching(kSentences);
  return {{.prompt = random_prompt(20, 1),
           .config = {.n = 3, .temperature = 1, .seed = 1, .constraint = words}},
          {.prompt = random_prompt(33, 2), .config = {.max_tokens = 30, .temperature = 0}},
          {.prompt = random_prompt(33, 2),
           .config = {.max_tokens = 50, .temperature = 0, .constraint = list, .logprobs = 2}},
          {.prompt = random_prompt(5, 3),
           .config = {
               .n = 2, .best_of = 4, .top_p = 0.9F, .top_k = 3, .seed = 2, .constraint = words}}};
}

TEST(Constraints, GiveTheSameTokensAloneTogetherPreemptedAndWithEveryDrafter) {
  Engine alone(config_for("llama"));
  std::vector<std::vector<Answer>> expected;
  for (const Request& request : constrained_requests())
    expected.push_back(run(alone, request).answers);
  for (const int request : {0, 3}) {
    for (const Answer& answer : expected[request]) {
      EXPECT_TRUE(matches_whole(kSentences, answer.text)) << answer.text;
      EXPECT_EQ(answer.finish_reason, FinishReason::complete);
    }
  }

  std::int64_t preemptions = 0;
  for (const std::string drafter : {"", "ngram", "llama-draft", "llama", "../heads/eagle",
                                    "../heads/eagle3-speculators", "../heads/medusa"}) {
    SCOPED_TRACE(drafter);
    EngineConfig config = config_for("llama", "max_total_seq_length=112");
    if (!drafter.empty()) config.spec_draft_length = 4;
    if (drafter == "ngram") {
      config.speculative_mode = SpeculativeMode::ngram;
    } else if (!drafter.empty()) {
      config.speculative_mode.reset();
      config.additional_models = {fixture("models") / drafter};
    }
    Engine engine(config);
    const std::vector<Result> results = run_together(engine, constrained_requests());
    for (size_t index = 0; index < results.size(); ++index)
      EXPECT_EQ(results[index].answers, expected[index]);
    const EngineStats stats = engine.stats();
    preemptions += stats.preemptions;
    EXPECT_EQ(stats.draft_tokens_accepted > 0, !drafter.empty());
    // The model drafts for itself under the same masks. Only the grammar's drafts can miss.
    EXPECT_TRUE(drafter != "llama" || 2 * stats.draft_tokens_accepted > stats.draft_tokens);
  }
  EXPECT_GT(preemptions, 0);
}

TEST(Constraints, OutweighBiasesAndNeverGiveAPaddingOrSpecialToken) {
  Engine engine = engine_with(config_for("llama"), [](TokenId, int, std::span<float> logits) {
    ASSERT_GT(logits.size(), kTokenizerSize);
    std::ranges::fill(logits.subspan(kTokenizerSize), 50.0F);
  });
  const Result result = run(engine, {.prompt = {5},
                                     .config = {.n = 8,
                                                .temperature = 1,
                                                .logit_bias = {{0, 100}, {1, 100}, {2, 100}},
                                                .constraint = matching(".{20}")}});
  for (const Answer& answer : result.answers) {
    EXPECT_THAT(answer.tokens,
                testing::Each(testing::AllOf(testing::Gt(2), testing::Lt(kTokenizerSize))));
    EXPECT_TRUE(matches_whole(".{20}", answer.text));
  }
}

TEST(Constraints, EndWhereTheyMayAndYieldToLimits) {
  Engine engine(config_for("llama"));
  const auto answer = [&](const std::string& regex, GenerationConfig config) {
    config.constraint = matching(regex);
    const Answer first = run(engine, {.prompt = {5}, .config = config}).answers.at(0);
    return std::pair(first.text, *first.finish_reason);
  };
  using testing::Pair;
  EXPECT_THAT(answer("11+", {.logit_bias = {{2, 100}}}), Pair("11", FinishReason::stop_token));
  EXPECT_THAT(answer("11+", {.logit_bias = {{1, 100}, {2, -100}}, .stop_token_ids = {1}}),
              Pair("11", FinishReason::stop_token));
  EXPECT_THAT(answer("11+", {.max_tokens = 5, .logit_bias = {{2, 100}}, .ignore_eos = true}),
              Pair("11111", FinishReason::length));
  EXPECT_THAT(answer("123", {.max_tokens = 3, .ignore_eos = true}),
              Pair("123", FinishReason::complete));
  EXPECT_THAT(answer("123", {.max_tokens = 2}), Pair("12", FinishReason::length));
  EXPECT_THAT(answer("123", {.stop = {"2"}}), Pair("1", FinishReason::stop_string));
  EXPECT_THAT(answer("", {}), Pair("", FinishReason::stop_token));
}

TEST(Constraints, MarkersAppearInTheText) {
  Engine engine(config_for("llama"));
  Request request{
      .prompt = {5},
      .config = {
          .max_tokens = 2, .logit_bias = {{1, 100}}, .markers = {"<|im_start|>", "the", "?"}}};
  EXPECT_EQ(run(engine, request).answers.at(0).text, "<|im_start|><|im_start|>");
  request.config.constraint = Constraint{Constraint::Kind::text, "<|im_start|>7"};
  EXPECT_EQ(run(engine, request).answers.at(0).text, "<|im_start|>7");
}

TEST(Constraints, ACostlyOneHoldsUpNoOtherRequestAndGivesTheSameTokens) {
  std::string source = "root ::=";
  for (int count = 0; count < 3000; ++count) source += " [ -~]?";
  GenerationConfig config{.n = 16, .max_tokens = 3, .temperature = 1, .seed = 1};
  config.constraint = matching("[ -~]{0,3000}");
  Engine engine(config_for("llama"));
  const Result expected = run(engine, {.prompt = {5}, .config = config});

  config.constraint = Constraint{Constraint::Kind::grammar, source};
  engine.add_request({.id = 1, .prompt = {5}, .config = config});
  engine.add_request({.id = 2, .prompt = {5}, .config = {.max_tokens = 3, .ignore_eos = true}});
  engine.add_request({.id = 3, .prompt = {5}, .config = {.constraint = matching("123")}});
  Results results;
  gather(engine.step(), results);
  EXPECT_FALSE(results.contains(1));
  for (int step = 0; step < 3; ++step) gather(engine.step(), results);
  EXPECT_TRUE(results[2].finished && results[3].finished);
  drain(engine, results);
  EXPECT_EQ(results[1].answers, expected.answers);
}

// After a 1, the grammar forks into more parses than the parser may have. The prompt makes the
// n-gram drafter guess 1, and the bias makes the model choose 2.
TEST(Constraints, ADraftThatIsTooCostlyFailsNothing) {
  std::string source = R"(root ::= "2"* "1" ("z")";
  std::string wide = R"(wide ::= "z")";
  for (int copy = 0; copy < 400; ++copy) {
    source += R"( | (wide | "z") ")" + std::to_string(copy) + '"';
    wide += R"( | [%] "!")";
  }
  EngineConfig config = config_for("llama");
  config.speculative_mode = SpeculativeMode::ngram;
  config.spec_draft_length = 4;
  Engine engine(config);
  const std::vector<TokenId> prompt = engine.tokenize("2221222122212221");
  const TokenId one = prompt.back();
  const TokenId two = prompt[prompt.size() - 2];
  Request request{.prompt = prompt, .config = {.max_tokens = 9, .temperature = 0}};
  request.config.constraint = Constraint{Constraint::Kind::grammar, source + ")\n" + wide};
  request.config.logit_bias = {{two, 100}};
  EXPECT_EQ(run(engine, request).answers.at(0).text, "222222222");
  request.config.logit_bias = {{one, 100}};
  EXPECT_THAT(run(engine, request).error, HasSubstr("less ambiguous"));
}

TEST(Constraints, ABadOneFailsOnlyItsOwnRequest) {
  Engine engine(config_for("llama"));
  EXPECT_THAT(error_of([&] {
                engine.add_request({.prompt = {5}, .config = {.constraint = matching("(")}});
              }),
              HasSubstr("constraint: "));
  // The first wants an end that it ignores.
  const auto results = run_together(
      engine, {{.prompt = {5}, .config = {.ignore_eos = true, .constraint = matching("")}},
               {.prompt = {5}, .config = {.constraint = matching("12")}}});
  EXPECT_THAT(results[0].error, HasSubstr("no token with which to go on"));
  EXPECT_EQ(results[1].answers.at(0).text, "12");
}

TEST(Failure, OfTheDeviceEndsEveryRequestAndRefusesLaterOnes) {
  Engine engine = engine_with(config_for("llama", "max_num_sequence=1"),
                              [](TokenId, int position, std::span<float>) {
                                if (position == 3) throw EngineFailure("The device was lost.");
                              });
  const Request request{.prompt = {5}, .config = {.max_tokens = 9, .ignore_eos = true}};
  EXPECT_EQ(engine.failure(), "");
  for (const Result& result : run_together(engine, {request, request})) {
    EXPECT_THAT(result.error, HasSubstr("The device was lost."));
  }
  EXPECT_THAT(engine.failure(), HasSubstr("The device was lost."));
  EXPECT_THROW(engine.add_request(request), EngineFailure);
  EXPECT_FALSE(engine.has_work());
  EXPECT_TRUE(engine.step().empty());
}

}  // namespace
}  // namespace plait::test
