// Same request, same tokens: batching, parallel samples, the prefix cache, windows and preemption.
#include <gmock/gmock.h>

#include <condition_variable>
#include <numeric>
#include <set>
#include <thread>

#include "engine/loop/runner.h"
#include "engine/rig.h"
#include "support/families.h"
#include "support/files.h"

namespace plait::test {
namespace {

constexpr const char* kNoCache = "prefix_cache_mode=disable;";

Request seeded(std::vector<TokenId> prompt, int max_tokens, int n = 1, std::uint64_t seed = 1) {
  return {.prompt = std::move(prompt),
          .config = {
              .n = n, .max_tokens = max_tokens, .seed = seed, .ignore_eos = true, .logprobs = 2}};
}

// Some of these share a prefix, and between them they use every setting.
std::vector<Request> mixed_requests() {
  std::vector<Request> requests;
  for (int index = 0; index < 32; ++index) {
    Request request = seeded(random_prompt(1 + index * 37 % 70, index % 5), 4 + index % 20,
                             index % 7 == 0 ? 3 : 1, index);
    GenerationConfig& config = request.config;
    config.temperature = std::array{0.0F, 0.7F, 1.0F, 1.6F}[index % 4];
    config.ignore_eos = index % 2 == 0;
    if (index % 3 == 0) config.top_p = 0.8F;
    if (index % 5 == 0) config.top_k = 20;
    if (index % 6 == 1) config.min_p = 0.05F;
    if (index % 4 == 1) config.repetition_penalty = 1.3F;
    if (index % 3 == 1) config.frequency_penalty = config.presence_penalty = 0.5F;
    if (index % 8 == 2) config.logit_bias = {{40, 3.0F}};
    if (index % 8 == 3) config.stop = {"e", "th"};
    if (index % 9 == 4) config.prompt_logprobs = 1;
    if (index == 14) config.best_of = 5;
    requests.push_back(request);
  }
  return requests;
}

void expect_same(const std::vector<Result>& results, const std::vector<Result>& expected) {
  for (size_t index = 0; index < expected.size(); ++index) {
    EXPECT_EQ(results[index].error, "");
    EXPECT_EQ(results[index].answers, expected[index].answers) << "request " << index;
    EXPECT_EQ(results[index].prompt_logprobs, expected[index].prompt_logprobs)
        << "request " << index;
  }
}

std::vector<Result> run_alone(const std::string& model, const std::vector<Request>& requests) {
  Engine engine(config_for(model, kNoCache));
  std::vector<Result> results;
  results.reserve(requests.size());
  for (const Request& request : requests) results.push_back(run(engine, request));
  return results;
}

class EachFamily : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Batching, EachFamily, testing::ValuesIn(every_family()), named_by_fixture);

class EachKind : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Batching, EachKind, testing::ValuesIn(each_kind_of_family()),
                         named_by_fixture);

TEST_P(EachKind, TokensAndLogprobsAreTheSameWhateverElseGoesOn) {
  const std::vector<Request> requests = mixed_requests();
  const std::vector<Result> alone = run_alone(GetParam(), requests);
  for (const char* options : {"", "threads=4", "prefill_chunk_size=1", "prefill_chunk_size=7",
                              "prefill_chunk_size=33;threads=3", "max_num_sequence=1",
                              "max_num_sequence=2", "max_total_sequence_length=96",
                              "max_total_sequence_length=128;prefix_cache_mode=disable"}) {
    SCOPED_TRACE(options);
    Engine engine(config_for(GetParam(), options));
    expect_same(run_together(engine, requests), alone);
    expect_same(run_together(engine, requests), alone);  // The cache is warm now.
  }
}

// This is the test above, made brief enough for a software driver.
TEST_P(EachFamily, AFewRequestsKeepTheirBitsInABatchAndInSmallStepsWithPreemption) {
  std::vector<Request> requests = mixed_requests();
  requests.resize(6);
  const std::vector<Result> alone = run_alone(GetParam(), requests);
  Engine roomy(config_for(GetParam()));
  expect_same(run_together(roomy, requests), alone);
  expect_same(run_together(roomy, requests), alone);
  Engine cramped(config_for(GetParam(), "prefill_chunk_size=7;max_total_sequence_length=96"));
  expect_same(run_together(cramped, requests), alone);
}

// Alone, a request's steps are queued behind each other. In a batch with a penalty, the host draws.
TEST(Batching, TokensAreTheSameWhoeverDrawsThem) {
  std::vector<Request> requests = mixed_requests();
  requests.resize(8);
  for (Request& request : requests) request.config.logprobs.reset();
  requests[4].config.constraint = Constraint{Constraint::Kind::regex, "[a-f ]{30}"};
  Engine engine(config_for("llama"));
  const std::vector<Result> together = run_together(engine, requests);
  for (size_t index = 0; index < requests.size(); ++index) {
    EXPECT_EQ(run(engine, requests[index]).answers, together[index].answers) << index;
  }
}

TEST_P(EachKind, AFullyCachedPromptAroundAPageBoundaryGivesTheRightFirstToken) {
  Engine engine(config_for(GetParam()));
  for (const int length : {31, 32, 33}) {
    const Request request = seeded(random_prompt(length, length), 3);
    const Result cold = run(engine, request);
    const Result warm = run(engine, request);
    EXPECT_EQ(warm.answers, cold.answers);
    EXPECT_EQ(cold.usage.cached_tokens, 0);
    EXPECT_EQ(warm.usage.cached_tokens, (length - 1) / 16 * 16);
  }
}

TEST_P(EachKind, ALongPromptSentAgainOrExtendedByATurnReusesTheCache) {
  Engine engine(config_for(GetParam()));
  const Request first = seeded(random_prompt(50, 1), 20);
  const Result answered = run(engine, first);
  std::vector<TokenId> history = first.prompt;
  for (const auto& more : {answered.answers[0].tokens, random_prompt(9, 2)}) {
    history.insert(history.end(), more.begin(), more.end());
  }
  const std::vector<Request> later = {first, seeded(history, 8)};
  const std::vector<Result> results = run_together(engine, later);
  expect_same(results, run_alone(GetParam(), later));
  EXPECT_EQ(results[0].usage.cached_tokens, 48);
  EXPECT_EQ(results[1].usage.cached_tokens, 64);
}

TEST_P(EachKind, ScoringAnAnswerAsAPromptGivesItsLogprobs) {
  Engine engine(config_for(GetParam()));
  Request request = seeded(random_prompt(5, 1), 70);
  const Answer answer = run(engine, request).answers[0];
  request.prompt.insert(request.prompt.end(), answer.tokens.begin(), answer.tokens.end());
  request.config = {.n = 2, .max_tokens = 0, .prompt_logprobs = 2};

  const Result scored = run(engine, request);
  ASSERT_EQ(scored.prompt_logprobs.size(), 74U);
  EXPECT_EQ(std::vector(scored.prompt_logprobs.begin() + 4, scored.prompt_logprobs.end()),
            answer.logprobs);
  EXPECT_EQ(scored.answers, std::vector(2, Answer{.finish_reason = FinishReason::length}));
}

TEST(PrefixCache, IsUnharmedByARequestThatEndedOnAStopString) {
  Request request = seeded(random_prompt(40, 1), 40);
  const Result expected = run_alone("llama", {request})[0];
  Engine engine(config_for("llama"));
  Request stopped = request;
  stopped.config.stop = {expected.deltas[20] + expected.deltas[21] + expected.deltas[22]};
  EXPECT_EQ(run(engine, stopped).answers[0].finish_reason, FinishReason::stop_string);
  EXPECT_EQ(run(engine, request).answers, expected.answers);
}

TEST(PrefixCache, IsSharedByRequestsThatArriveTogetherButNotAcrossSalts) {
  Engine engine(config_for("llama"));
  std::vector requests(3, seeded(random_prompt(100, 1), 2));
  requests[2].config.cache_salt = "another tenant";
  const auto results = run_together(engine, requests);
  EXPECT_EQ(results[1].usage.cached_tokens, 96);
  EXPECT_EQ(results[2].usage.cached_tokens, 0);
  EXPECT_EQ(engine.stats().prompt_tokens, 300);
  EXPECT_EQ(engine.stats().cached_prompt_tokens, 96);
}

TEST(ParallelSampling, SixteenSamplesComeInWavesUnderABatchLimitOfFour) {
  const Request request = seeded(random_prompt(40, 1), 10, 16);
  Engine engine(config_for("llama", "max_num_sequence=4"));
  const Result result = run(engine, request);
  EXPECT_EQ(result.answers.size(), 16U);
  EXPECT_EQ(result.usage.completion_tokens, 160);
  expect_same({result}, run_alone("llama", {request}));
}

TEST(ParallelSampling, SurvivesPreemptionInAPoolThatHoldsHalf) {
  std::vector<Request> requests;
  requests.reserve(4);
  for (int index = 0; index < 4; ++index)
    requests.push_back(seeded(random_prompt(20, index), 60, 3));
  Engine engine(config_for("llama", "max_total_sequence_length=400"));
  expect_same(run_together(engine, requests), run_alone("llama", requests));
  EXPECT_GT(engine.stats().preemptions, 0);
  EXPECT_EQ(engine.stats().prompt_tokens, 4 * 20);
  EXPECT_EQ(engine.stats().generated_tokens, 4 * 3 * 60);
}

TEST(ParallelSampling, SamplesDifferFromEachOtherAndRepeatWithTheirSeed) {
  Engine engine(config_for("llama"));
  Request request = seeded(random_prompt(8, 1), 24, 8);
  const auto answers = run(engine, request).answers;
  std::set<std::vector<TokenId>> distinct;
  for (const Answer& answer : answers) distinct.insert(answer.tokens);
  EXPECT_EQ(distinct.size(), 8U);
  EXPECT_EQ(run(engine, request).answers, answers);

  request.config.seed = 0;
  EXPECT_NE(run(engine, request).answers, answers);
  EXPECT_EQ(run(engine, request).answers, run(engine, request).answers);
  request.config.seed.reset();
  EXPECT_NE(run(engine, request).answers, run(engine, request).answers);
}

TEST(ParallelSampling, GreedyCopiesAndGreedySamplesAllAgree) {
  Engine engine(config_for("llama"));
  Request request{.prompt = random_prompt(8, 1), .config = {.max_tokens = 24, .temperature = 0}};
  const Answer alone = run(engine, request).answers[0];
  request.config.n = 3;
  for (const Result& result : run_together(engine, std::vector(8, request))) {
    EXPECT_EQ(result.answers, std::vector(3, alone));
  }
}

TEST(ParallelSampling, BestOfGivesTheHighestMeanLogprobsAndCountsEverySample) {
  Engine engine(config_for("llama"));
  Request request = seeded(random_prompt(8, 1), 12, 6);
  request.config.stop = {"e"};  // This makes the lengths differ.
  const Result all = run(engine, request);
  std::vector<Answer> best = all.answers;
  std::ranges::sort(best, std::greater(), [](const Answer& answer) {
    double sum = 0;
    for (const Logprobs& logprobs : answer.logprobs) sum += logprobs.chosen.logprob;
    return sum / answer.tokens.size();
  });
  best.resize(2);

  request.config.n = 2;
  request.config.best_of = 6;
  EXPECT_EQ(run(engine, request).answers, best);

  request.config.logprobs.reset();
  for (Answer& answer : best) answer.logprobs.clear();
  const Result picked = run(engine, request);
  EXPECT_EQ(picked.answers, best);
  EXPECT_EQ(picked.deltas.size(), 1U);
  EXPECT_EQ(picked.usage.completion_tokens, all.usage.completion_tokens);

  request.config.best_of = 2;
  request.config.stop.clear();
  EXPECT_EQ(run(engine, request).deltas.size(), 12U) << "best_of equal to n streams";
}

int peak_pages(Engine& engine, const Request& request) {
  engine.add_request(request);
  Results results;
  const int peak = drain(engine, results);
  EXPECT_EQ(results[0].usage.completion_tokens,
            request.config.n * request.config.max_tokens.value());
  return peak;
}

TEST(ParallelSampling, SixteenSamplesUseUnder15PercentOfThePagesOfSixteenRequests) {
  Engine engine(config_for("llama", kNoCache));
  const int one_request = peak_pages(engine, seeded(random_prompt(2000, 1), 128));
  EXPECT_LT(peak_pages(engine, seeded(random_prompt(2000, 1), 128, 16)), 0.15 * 16 * one_request);
}

TEST(SlidingWindow, PageUseStaysFlatPastTheWindow) {
  Engine engine(config_for("mistral"));
  EXPECT_EQ(peak_pages(engine, seeded(random_prompt(4, 1), 2000)),
            peak_pages(engine, seeded(random_prompt(4, 1), 40)));
}

TEST(SlidingWindow, FourSamplesOfAPromptTwoWindowsLongFitAPoolShorterThanThePrompt) {
  const TempDir folder;
  std::filesystem::copy(fixture("models/mistral"), folder.path());
  folder.write("config.json", R"({"model_type": "mistral", "vocab_size": 384, "hidden_size": 32,
      "intermediate_size": 56, "num_hidden_layers": 2, "num_attention_heads": 2, "head_dim": 64,
      "num_key_value_heads": 1, "max_position_embeddings": 16384, "sliding_window": 4096})");
  const Request request = seeded(random_prompt(8000, 1), 20, 4);
  Engine tight(config_for(folder.path(), "max_total_sequence_length=4400"));
  const Result result = run(tight, request);
  EXPECT_EQ(result.usage.completion_tokens, 80);
  expect_same({result}, run_alone(folder.path(), {request}));
}

TEST(Scheduling, ThousandsOfShortRequestsInASmallPoolAllFinish) {
  Engine engine(config_for("gpt2", "max_total_sequence_length=256"));
  std::vector<Request> requests;
  requests.reserve(5000);
  for (int index = 0; index < 5000; ++index)
    requests.push_back(seeded(random_prompt(17 + index % 19, index % 11), 1 + index % 3));
  for (const Result& result : run_together(engine, requests)) ASSERT_EQ(result.error, "");
  EXPECT_EQ(engine.stats().generated_tokens, 9999);
}

TEST(Scheduling, AStreamKeepsMovingWhileALongPromptIsPrefilled) {
  Engine engine(config_for("llama"));
  Results results;
  engine.add_request(seeded(random_prompt(4, 1), 5000));
  gather(engine.step(), results);
  Request essay = seeded(random_prompt(4000, 2), 1);
  essay.id = 1;
  engine.add_request(essay);
  size_t steps = 1;
  for (; !results[1].finished; ++steps) gather(engine.step(), results);
  EXPECT_GE(steps, 9U);
  EXPECT_EQ(results[0].answers[0].tokens.size(), steps);
}

TEST(Scheduling, AOneTokenRequestBehind320SamplesOrPromptsIsAnsweredInOneStep) {
  for (const int n : {320, 1}) {
    Engine engine(config_for("llama", "max_num_sequence=32"));
    Request large = seeded(random_prompt(8, 1), 100, n);
    large.client = 1;
    for (large.id = 1; large.id * n <= 320; ++large.id) engine.add_request(large);
    Results results;
    for (int step = 0; step < 5; ++step) gather(engine.step(), results);

    engine.add_request(seeded(random_prompt(8, 2), 1));
    gather(engine.step(), results);
    EXPECT_TRUE(results[0].finished) << "n=" << n;
  }
}

TEST(Scheduling, SamplesThatGiveUpTheirSlotsToOtherRequestsKeepTheirBits) {
  const std::vector<Request> requests = {seeded(random_prompt(20, 1), 30, 12),
                                         seeded(random_prompt(9, 2), 5, 2)};
  for (const std::string model : {"llama", "mistral", "qwen3_5"}) {
    Engine engine(config_for(model, "max_num_sequence=4"));
    Results results;
    engine.add_request(requests[0]);
    for (int step = 0; step < 20; ++step) gather(engine.step(), results);
    engine.add_request({1, requests[1].prompt, requests[1].config});
    for (int step = 0; step < 5; ++step) gather(engine.step(), results);
    EXPECT_TRUE(results[1].finished);
    drain(engine, results);
    expect_same({results[0], results[1]}, run_alone(model, requests));
  }
}

TEST(Faults, RequestsResumeAfterAFailedStepAndKeepTheirBits) {
  const std::vector<Request> requests = mixed_requests();
  const std::vector<Result> alone = run_alone("llama", requests);
  for (const int fault_row : {1, 30, 100, 400}) {
    int rows = 0;
    Engine engine = engine_with(config_for("llama", "prefill_chunk_size=16"),
                                [&](TokenId, int, std::span<float>) {
                                  if (++rows == fault_row || rows == 2 * fault_row)
                                    throw std::runtime_error("out of memory");
                                });
    expect_same(run_together(engine, requests), alone);
    EXPECT_GT(rows, fault_row);
  }
}

TEST(Scheduling, AnAbortFreesEverythingWithinAStepAtAnyStage) {
  Engine engine(config_for("llama", "prefill_chunk_size=16;max_num_sequence=2"));
  for (const int steps_before : {0, 1, 5}) {
    Request request = seeded(random_prompt(40, steps_before), 100, 4);
    for (request.id = 0; request.id < 3; ++request.id) engine.add_request(request);
    EXPECT_EQ(engine.stats().requests_waiting, 3);
    for (int step = 0; step < steps_before; ++step) engine.step();
    for (const RequestId id : {0, 1, 1, 2, 99}) engine.abort_request(id);
    EXPECT_TRUE(engine.step().empty());
    EXPECT_FALSE(engine.has_work());
    EXPECT_EQ(engine.stats().kv_pages_in_use, 0);
  }
}

TEST(Runner, TwoEnginesFedFromManyThreadsGiveEachRequestItsOwnAnswer) {
  const std::vector<Request> requests = mixed_requests();
  const auto serve = [&](const std::string& model) {
    Engine engine(config_for(model, "threads=2"));
    std::mutex mutex;
    std::condition_variable changed;
    Results results;
    engine::Runner runner(engine, [&](const std::vector<RequestOutput>& outputs) {
      const std::lock_guard lock(mutex);
      gather(outputs, results);
      changed.notify_all();
    });
    std::vector<Result> ordered(requests.size());
    std::vector<std::jthread> clients;
    clients.reserve(4);
    for (RequestId first = 0; first < 4; ++first) {
      clients.emplace_back([&, first] {
        for (RequestId id = first; id < requests.size(); id += 4) {
          runner.add_request({100 + id, requests[id].prompt, {.ignore_eos = true}});
          runner.add_request({id, requests[id].prompt, requests[id].config});
          std::unique_lock lock(mutex);
          changed.wait(lock, [&] { return results[id].finished; });
          ordered[id] = results[id];
          runner.abort_request(100 + id);
        }
      });
    }
    clients.clear();
    expect_same(ordered, run_alone(model, requests));
  };
  const std::jthread other(serve, "qwen2");
  serve("gpt2");
}

}  // namespace
}  // namespace plait::test
