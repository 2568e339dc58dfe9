// One request from end to end: its checks, its defaults, its text, how it stops and how it fails.
#include <gmock/gmock.h>

#include <cmath>

#include "engine/rig.h"
#include "support/errors.h"
#include "support/files.h"

namespace plait::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

// A copy of the Llama fixture whose files can be replaced.
struct EditedModel : TempDir {
  EditedModel() { std::filesystem::copy(fixture("models/llama"), path()); }
};

// Makes the model answer with the given tokens.
class Scripted : public testing::Test {
 protected:
  Engine engine_for(const std::string& model) {
    return engine_with(config_for(model), [this](TokenId, int position, std::span<float> logits) {
      logits[script.at(position)] = 1000;
    });
  }
  Result say(const std::vector<TokenId>& tokens, GenerationConfig config = {}) {
    script = tokens;
    config.max_tokens = tokens.size();
    return run(engine, {.prompt = {5}, .config = config});
  }
  TokenId token(std::string_view bytes) const {
    for (TokenId id = 0; id < kTokenizerSize; ++id) {
      if (engine.token_bytes(id) == bytes) return id;
    }
    throw Error("no token spells " + std::string(bytes));
  }
  std::vector<TokenId> spell(std::string_view text) const {
    std::vector<TokenId> tokens;
    for (const char& byte : text) tokens.push_back(token({&byte, 1}));
    return tokens;
  }

  std::vector<TokenId> script;
  Engine engine = engine_for("llama");
};

TEST_F(Scripted, AStopInsideATokenCutsTheTextThere) {
  const Answer answer = say({token("a"), token(" the"), token("b")}, {.stop = {"h"}}).answers[0];
  EXPECT_EQ(answer.text, "a t");
  EXPECT_EQ(answer.tokens.size(), 2U);
  EXPECT_EQ(answer.finish_reason, FinishReason::stop_string);
}

TEST_F(Scripted, NoPartOfAStopSpreadOverTokensIsEverStreamed) {
  EXPECT_THAT(say(spell("xENyENDz"), {.stop = {"END"}}).deltas,
              ElementsAre("x", "", "", "ENy", "", "", ""));
}

TEST_F(Scripted, TextHeldBackForAStopIsDeliveredAtTheEnd) {
  const GenerationConfig config{.stop = {"three\nfour"}};
  std::vector<TokenId> tokens = spell("two three");
  EXPECT_EQ(say(tokens, config).answers[0],
            (Answer{"two three", tokens, {}, FinishReason::length}));
  tokens.push_back(2);
  EXPECT_EQ(say(tokens, config).answers[0],
            (Answer{"two three", tokens, {}, FinishReason::stop_token}));
}

TEST_F(Scripted, AStopThatTheLastTokenCompletesIsAStop) {
  EXPECT_EQ(say(spell("ab"), {.stop = {"b"}}).answers[0].finish_reason, FinishReason::stop_string);
}

TEST_F(Scripted, CharactersAreStreamedWholeAndBrokenOnesAreReplaced) {
  EXPECT_THAT(say(spell(" €")).deltas, ElementsAre(" ", "", "", "€"));
  EXPECT_EQ(say(spell("a\xFFz\xE2\x82")).answers[0].text, "a\uFFFDz\uFFFD");
}

TEST_F(Scripted, EveryEndIdOfEveryFileEndsTheReply) {
  const EditedModel model;  // Its config.json names 0, and its tokenizer 2.
  model.write("generation_config.json", R"({"eos_token_id": [70, 71]})");
  engine = engine_for(model.path());
  for (const TokenId end : {0, 2, 70, 71}) {
    EXPECT_EQ(say({token("x"), end, token("y")}).answers[0],
              (Answer{"x", {token("x"), end}, {}, FinishReason::stop_token}));
  }
}

TEST_F(Scripted, IgnoreEosRunsPastEndIdsButNotPastTheRequestsOwnStops) {
  const Result result = say({2, token("x"), 0, token("y"), token("z")},
                            {.stop_token_ids = {token("y")}, .ignore_eos = true});
  EXPECT_EQ(result.answers[0].text, "x");
  EXPECT_EQ(result.usage.completion_tokens, 4);
}

TEST_F(Scripted, IdsThatTheTokenizerLacksAreNeverSampled) {
  const Result result = say(std::vector(20, 383), {.ignore_eos = true});
  for (const TokenId id : result.answers[0].tokens) EXPECT_LT(id, kTokenizerSize);
}

TEST(Request, UnsetSettingsComeFromTheModelAndSetOnesWin) {
  const EditedModel model;
  model.write("generation_config.json",
              R"({"temperature": 0.5, "top_k": 9, "top_p": 0.9, "repetition_penalty": 1.5})");
  Engine edited(config_for(model.path()));
  Engine plain(config_for("llama"));
  const Request unset{.prompt = {5}, .config = {.max_tokens = 40, .seed = 1, .ignore_eos = true}};
  const auto with = [&](float temperature, int top_k, float top_p, float penalty) {
    Request request = unset;
    request.config.temperature = temperature;
    request.config.top_k = top_k;
    request.config.top_p = top_p;
    request.config.repetition_penalty = penalty;
    return request;
  };
  EXPECT_EQ(run(edited, unset).answers, run(plain, with(0.5F, 9, 0.9F, 1.5F)).answers);
  EXPECT_EQ(run(edited, with(1, -1, 1, 1)).answers, run(plain, unset).answers);
  EXPECT_NE(run(edited, unset).answers, run(plain, unset).answers);
}

TEST(Request, PenaltiesSeeThePromptAndEachSamplesOwnAnswer) {
  // Token 10 leads 11 by one, and 11 leads 12 by one.
  Engine engine = engine_with(config_for("llama"), [](TokenId, int, std::span<float> logits) {
    for (int id = 0; id < std::ssize(logits); ++id)
      logits[id] = id >= 10 && id <= 12 ? 20.0F - id : -50;
  });
  const Result frequency = run(
      engine, {0, {10}, {.n = 2, .max_tokens = 6, .temperature = 0, .frequency_penalty = 0.75F}});
  for (const Answer& answer : frequency.answers)
    EXPECT_THAT(answer.tokens, ElementsAre(10, 10, 11, 10, 11, 12));
  EXPECT_THAT(run(engine, {0, {10}, {.max_tokens = 3, .temperature = 0, .repetition_penalty = 2}})
                  .answers[0]
                  .tokens,
              ElementsAre(11, 12, 10));
}

std::string refusal(Engine& engine, const Request& request) {
  try {
    engine.add_request(request);
  } catch (const RequestError& error) {
    return error.field() + ": " + error.what();
  }
  return "(accepted)";
}

TEST(Request, AValueOutOfRangeIsRefusedByItsName) {
  Engine engine(config_for("llama"));
  const std::vector<std::pair<std::string, GenerationConfig>> cases = {
      {"n", {.n = 0}},
      {"n", {.n = 1'000'000}},
      {"best_of", {.n = 3, .best_of = 2}},
      {"best_of", {.best_of = 1'000'000}},
      {"max_tokens", {.max_tokens = -2}},
      {"temperature", {.temperature = -0.1F}},
      {"temperature", {.temperature = std::nanf("")}},
      {"top_p", {.top_p = 1.1F}},
      {"top_k", {.top_k = -2}},
      {"min_p", {.min_p = 2}},
      {"repetition_penalty", {.repetition_penalty = 0}},
      {"presence_penalty", {.presence_penalty = 2.5F}},
      {"frequency_penalty", {.frequency_penalty = -2.5F}},
      {"logit_bias", {.logit_bias = {{384, 1.0F}}}},
      {"logit_bias", {.logit_bias = {{3, 101.0F}}}},
      {"stop", {.stop = {"\x82"}}},
      {"stop", {.stop = {std::string(100'000, 'x')}}},
      {"stop_token_ids", {.stop_token_ids = {-1}}},
      {"logprobs", {.logprobs = 21}},
      {"prompt_logprobs", {.prompt_logprobs = -1}},
      {"cache_salt", {.cache_salt = std::string(5000, 'x')}},
  };
  for (const auto& [field, config] : cases)
    EXPECT_THAT(refusal(engine, {0, {5}, config}), StartsWith(field + ": "));
  EXPECT_THAT(refusal(engine, {.prompt = {}}), StartsWith("prompt: "));
  EXPECT_THAT(refusal(engine, {.prompt = {5, 384}}),
              AllOf(StartsWith("prompt: "), HasSubstr("384")));
  EXPECT_FALSE(engine.has_work());

  engine.add_request({.id = 7, .prompt = {5}});
  EXPECT_THAT(refusal(engine, {.id = 7, .prompt = {5}}), HasSubstr("still in use"));
}

TEST(Limits, APromptOverTheContextIsRefusedWithBothNumbers) {
  Engine engine(config_for("llama", "context_window_size=256"));
  EXPECT_THAT(refusal(engine, {.prompt = random_prompt(300, 1)}),
              AllOf(StartsWith("prompt: "), HasSubstr("300"), HasSubstr("256")));
  EXPECT_THAT(refusal(engine, {.prompt = random_prompt(256, 1)}), StartsWith("prompt: "));
  EXPECT_EQ(run(engine, {0, random_prompt(256, 1), {.max_tokens = 0, .prompt_logprobs = 0}})
                .prompt_logprobs.size(),
            255U);
}

TEST(Limits, AHugeTextIsRefusedByItsStart) {
  const Engine engine(config_for("llama"));
  const std::string huge(8 << 20, '~');
  EXPECT_THAT(error_of([&] { engine.tokenize(huge); }),
              AllOf(HasSubstr("16384"), HasSubstr("first 512.0 KiB")));
  EXPECT_THROW(engine.chat_prompt({.messages = {{"user", huge}}}), RequestError);
  EXPECT_EQ(engine.tokenize(huge.substr(0, 100'000)).size(), 100'000U);
}

TEST(Limits, WithoutMaxTokensAnAnswerEndsWhereTheContextOrThePoolDoes) {
  for (const char* limit : {"context_window_size=256", "max_total_sequence_length=256"}) {
    Engine engine(config_for("llama", limit));
    const Result result = run(engine, {0, random_prompt(250, 1), {.n = 3, .ignore_eos = true}});
    for (const Answer& answer : result.answers) {
      EXPECT_EQ(answer.tokens.size(), 6U);
      EXPECT_EQ(answer.finish_reason, FinishReason::length);
    }
  }
}

TEST(Limits, APromptOverThePoolIsRefusedAtOnceAndLaterOnesAreServed) {
  Engine engine(config_for("llama", "max_total_sequence_length=800"));
  EXPECT_THAT(
      refusal(engine, {.prompt = random_prompt(1000, 1)}),
      AllOf(HasSubstr("1000"), HasSubstr("800"), HasSubstr("--max-total-sequence-length 1008")));
  EXPECT_EQ(run(engine, {0, random_prompt(700, 1), {.max_tokens = 100, .ignore_eos = true}})
                .usage.completion_tokens,
            100);
}

TEST(Faults, NanLogitsFailOnlyTheirOwnRequest) {
  Engine engine =
      engine_with(config_for("llama"), [](TokenId token, int position, std::span<float> logits) {
        if (token == 1 && position == 1) logits[9] = std::nanf("");
      });
  const Request good{0, {5, 6}, {.max_tokens = 5, .seed = 1, .ignore_eos = true}};
  const auto results = run_together(engine, {{0, {5, 1}, {.n = 3}},
                                             good,
                                             {0, {5, 1, 7, 8}, {.prompt_logprobs = 1}},
                                             {0, {5, 1}, {.best_of = 2}}});
  for (const int index : {0, 2, 3}) EXPECT_THAT(results[index].error, HasSubstr("NaN"));
  EXPECT_EQ(results[1].error, "");
  EXPECT_EQ(results[1].answers, run(engine, good).answers);
}

TEST(Faults, ABackEndThatThrowsEndsTheRequestsUnderWayAndNoLaterOnes) {
  bool broken = false;
  Engine engine = engine_with(config_for("llama"), [&](TokenId, int, std::span<float>) {
    if (broken) throw std::runtime_error("device lost");
  });
  const Request request{0, random_prompt(40, 1), {.max_tokens = 5, .seed = 1, .ignore_eos = true}};
  const Result before = run(engine, request);
  broken = true;
  for (const Result& result : run_together(engine, {request, request}))
    EXPECT_THAT(result.error, HasSubstr("device lost"));
  broken = false;
  EXPECT_EQ(run(engine, request).answers, before.answers);
  EXPECT_EQ(engine.stats().generated_tokens, 10);
}

TEST(Faults, ABackEndThatThrowsSparesTheRequestsThatWait) {
  EngineConfig config = config_for("llama");
  config.max_num_sequence = 1;
  Engine engine = engine_with(config, [](TokenId token, int position, std::span<float>) {
    if (token == 1 && position == 1) throw std::runtime_error("bad row");
  });
  const Request bad{0, {5, 1}, {}};
  const Request good{0, {5, 6}, {.n = 2, .max_tokens = 5, .seed = 1, .ignore_eos = true}};
  const auto results = run_together(engine, {bad, good, bad, good});
  for (const int index : {0, 2}) EXPECT_THAT(results[index].error, HasSubstr("bad row"));
  for (const int index : {1, 3}) EXPECT_EQ(results[index].answers, run(engine, good).answers);
}

TEST(Chat, UsesTheModelsTemplateOrTheOneGivenAndSaysSoIfThereIsNone) {
  const Conversation hello{.messages = {{"user", "Hello"}}};
  const Engine llama(config_for("llama"));
  EXPECT_EQ(llama.detokenize(llama.chat_prompt(hello)),
            "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n");

  EngineConfig config = config_for("gpt2");
  EXPECT_THAT(error_of([&] { Engine(config).chat_prompt(hello); }), HasSubstr("--chat-template"));
  const TempDir folder;
  const std::string source = "Q: {{ messages[0].content }}{{ eos_token }}";
  for (const std::string& option : {source, folder.write("plain.jinja", source).string()}) {
    config.chat_template = option;
    const Engine engine(config);
    EXPECT_EQ(engine.detokenize(engine.chat_prompt(hello)), "Q: Hello<|endoftext|>");
  }
  config.chat_template = "missing.jinja";
  EXPECT_THAT(error_of([&] { Engine{config}; }),
              AllOf(HasSubstr("--chat-template"), HasSubstr("missing.jinja")));
}

TEST(Chat, WithASentencePieceTokenizerHasOneBosAndNoLeadingSpace) {
  const auto tokenizer = shared_data("tokenizers/llama-2");
  SKIP_WITHOUT(tokenizer);
  const EditedModel model;
  for (const char* file : {"tokenizer.json", "tokenizer_config.json"}) {
    std::filesystem::copy(tokenizer / file, model.path(),
                          std::filesystem::copy_options::overwrite_existing);
  }
  EngineConfig config = config_for(model.path());
  config.chat_template = "{{ bos_token }}{{ messages[0].content }}";
  Engine engine(config);
  EXPECT_EQ(engine.tokenize("Hi")[0], 1);
  EXPECT_EQ(std::ranges::count(engine.chat_prompt({.messages = {{"user", "Hi"}}}), 1), 1);

  Request request{0, {1, 278}, {.max_tokens = 2, .logit_bias = {{278, 100.0F}}}};  // 278 is " the".
  EXPECT_EQ(run(engine, request).answers[0].text, " the the");
  request.starts_new_text = true;
  EXPECT_EQ(run(engine, request).answers[0].text, "the the");
}

}  // namespace
}  // namespace plait::test
