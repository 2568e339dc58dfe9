// A model cut between the CPU and a stand-in GPU, which lists tokens, against the CPU alone.
#include <gmock/gmock.h>

#include "backend/cpu/cpu_backend.h"
#include "backend/split/split_backend.h"
#include "base/file.h"
#include "engine/core.h"
#include "engine/rig.h"
#include "engine/stand_in_gpu.h"
#include "support/families.h"
#include "support/files.h"

namespace plait::test {
namespace {

// Cuts every program that can be cut at one layer.
class CutAt final : public backend::Backend {
 public:
  CutAt(backend::Placement placement, ThreadPool& pool, LogitTraffic* traffic)
      : placement_(placement),
        split_(backend::make_split_backend(backend::make_cpu_backend(pool),
                                           make_stand_in_gpu(pool, {}, traffic))) {}

  std::string description() const override { return split_->description(); }
  backend::Footprint footprint(const program::Program& program,
                               const backend::Capacity& capacity) const override {
    return split_->footprint(program, placed(program, capacity));
  }
  std::shared_ptr<const backend::Weights> load(const program::Program& program,
                                               const program::WeightSource& source,
                                               const LoadOptions& options) override {
    return split_->load(program, source, {options.progress, placement_of(program), options.lender});
  }
  std::unique_ptr<backend::Executor> bind(const program::Program& program,
                                          std::shared_ptr<const backend::Weights> weights,
                                          const backend::Capacity& capacity) override {
    return split_->bind(program, std::move(weights), placed(program, capacity));
  }

 private:
  backend::Placement placement_of(const program::Program& program) const {
    const bool is_draft_head = std::ranges::any_of(program.body.ops, [](const program::Op& op) {
      return std::holds_alternative<program::Input>(op);
    });
    return is_draft_head ? backend::Placement() : placement_;
  }
  backend::Capacity placed(const program::Program& program, backend::Capacity capacity) const {
    capacity.placement = placement_of(program);
    return capacity;
  }

  backend::Placement placement_;
  std::unique_ptr<Backend> split_;
};

Engine cut_at(int cpu_layers, const EngineConfig& config, LogitTraffic* traffic = nullptr,
              int cpu_experts = 0) {
  return engine::Core::engine_on(config, [&](ThreadPool& pool) {
    return std::make_unique<CutAt>(backend::Placement{cpu_layers, cpu_experts}, pool, traffic);
  });
}

EngineConfig on_cpu(const std::string& model, const std::string& overrides = "") {
  return config_for(model, "device=cpu;gpu_layers=0;" + overrides);
}

// Samples fork in the middle of a page, and the prompt is longer than any window.
std::vector<std::vector<Answer>> forked_answers(Engine& engine, std::optional<int> logprobs) {
  std::vector<Request> requests = {
      {.prompt = random_prompt(53, 1), .config = {.n = 3, .temperature = 1, .seed = 1}},
      {.prompt = random_prompt(5, 2), .config = {.temperature = 0}},
      {.prompt = random_prompt(9, 3), .config = {.temperature = 0.7F, .top_k = 20, .seed = 2}}};
  for (Request& request : requests) {
    request.config.max_tokens = 14;
    request.config.ignore_eos = true;
    request.config.logprobs = logprobs;
  }
  std::vector<std::vector<Answer>> all;
  for (const Result& result : run_together(engine, requests)) {
    EXPECT_EQ(result.error, "");
    all.push_back(result.answers);
  }
  return all;
}

class SplitOfEachKind : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Split, SplitOfEachKind, testing::ValuesIn(each_kind_of_family()),
                         named_by_fixture);

TEST_P(SplitOfEachKind, GivesTheSameBitsWhereverItIsCutAndWithItsExpertsOnTheCpu) {
  const EngineConfig config = on_cpu(GetParam(), "prefill_chunk_size=40");
  Engine whole(config);
  const auto expected = forked_answers(whole, 1);
  for (int layer = 1; layer <= whole.memory_plan().places[0].layers; ++layer) {
    Engine halves = cut_at(layer, config);
    EXPECT_EQ(forked_answers(halves, 1), expected) << "at " << layer;
  }
  const std::string settings = read_file(fixture("models") / GetParam() / "config.json");
  if (settings.find("experts") == settings.npos) return;
  for (const auto& [cpu_layers, cpu_experts] : {std::pair{0, 1}, {0, 99}, {1, 1}}) {
    Engine parts = cut_at(cpu_layers, config, nullptr, cpu_experts);
    EXPECT_EQ(forked_answers(parts, 1), expected) << "with " << cpu_experts;
  }
}

// With no layer on the CPU, steps are queued while other sequences are restored.
TEST(Split, HasAdaptersAndRestoresBothPartsOfPagesAndStates) {
  EngineConfig config =
      config_for("qwen3_5", "lora_modules=a=" + fixture("lora/qwen3_5-linear").string());
  const Request request{.prompt = random_prompt(40, 1),
                        .config = {.max_tokens = 4, .seed = 1, .logprobs = 2, .adapter = "a"}};
  Engine whole(config);
  const Result expected = run(whole, request);
  for (const int cpu_layers : {0, 1}) {
    const TempDir folder;
    config.prefix_cache_dir = folder.path().string();
    for (const int cached_tokens : {0, 32}) {
      Engine engine = cut_at(cpu_layers, config);
      engine.add_request(
          {.id = 9, .prompt = {5}, .config = {.max_tokens = 30, .ignore_eos = true}});
      for (int step = 0; step < 3; ++step) engine.step();
      const Result result = run(engine, request);
      EXPECT_EQ(result.answers, expected.answers);
      EXPECT_EQ(result.usage.cached_tokens, cached_tokens);
    }
  }
}

TEST(Split, AnEncoderGivesTheSameVector) {
  const EngineConfig config = on_cpu(fixture("embeddings/bert"));
  const auto vector_from = [](Engine engine) {
    engine.add_embedding_request({.input = {2, 40, 41, 42, 3}});
    return engine.step().at(0).embedding;
  };
  EXPECT_THAT(vector_from(cut_at(1, config)),
              testing::AllOf(testing::Not(testing::IsEmpty()), vector_from(Engine(config))));

  // The token types enter before the cut, and the classifier comes after it.
  const auto score_from = [](Engine engine) {
    engine.add_embedding_request(engine.rerank_request({"the loom", "over and under"}));
    return engine.step().at(0).embedding.at(0);
  };
  for (const char* name : {"rerankers/bert", "rerankers/modernbert"}) {
    const EngineConfig reranker = on_cpu(fixture(name));
    EXPECT_EQ(score_from(cut_at(1, reranker)), score_from(Engine(reranker))) << name;
  }
}

// EAGLE-3 reads residuals from both sides of the cut.
TEST(Split, DraftersProposeTheSameTokens) {
  const std::vector<std::pair<std::string, std::string>> pairs = {
      {"llama", "models/llama"},          {"llama", "models/llama-draft"},
      {"llama", "heads/eagle"},           {"llama", "heads/medusa"},
      {"qwen2", "heads/eagle3"},          {"llama", "heads/eagle3-speculators"},
      {"mistral", "heads/eagle-windowed"}};
  for (const auto& [model, drafter] : pairs) {
    const EngineConfig config =
        on_cpu(model, "spec_draft_length=3;additional_models=" + fixture(drafter).string());
    Engine whole(config);
    const auto expected = forked_answers(whole, {});
    for (int layer = 0; layer < whole.memory_plan().places[0].layers; ++layer) {
      SCOPED_TRACE(testing::Message() << drafter << " at " << layer);
      LogitTraffic traffic;
      Engine halves = cut_at(layer, config, &traffic);
      EXPECT_EQ(forked_answers(halves, {}), expected);
      EXPECT_EQ(halves.stats().draft_tokens, whole.stats().draft_tokens);
      EXPECT_EQ(halves.stats().draft_tokens_accepted, whole.stats().draft_tokens_accepted);
      EXPECT_GT(traffic.top_k_lists, 0);
    }
  }
}

TEST(DeviceTopK, BringBackTokensAndLogprobsAndNoRows) {
  const EngineConfig config =
      on_cpu("llama", "spec_draft_length=2;additional_models=" + fixture("models/llama").string());
  Engine plain(config);
  LogitTraffic traffic;
  Engine engine = cut_at(0, config, &traffic);
  EXPECT_EQ(forked_answers(engine, {}), forked_answers(plain, {}));
  EXPECT_GT(traffic.top_k_lists, 10);
  EXPECT_EQ(forked_answers(engine, 0), forked_answers(plain, 0));
  EXPECT_EQ(forked_answers(engine, 2), forked_answers(plain, 2));
  EXPECT_EQ(traffic.row_reads, 0);
}

// They stop early, are constrained, have penalties or repeat themselves, and end at different
// steps.
std::vector<Request> requests_to_queue(bool with_penalties) {
  std::vector<Request> requests;
  for (int index = 0; index < 8; ++index) {
    Request& request =
        requests.emplace_back(Request{.prompt = random_prompt(3 + 5 * index, index % 3)});
    GenerationConfig& config = request.config;
    config = {.n = 1 + index / 7,
              .max_tokens = 20 + 3 * index,
              .temperature = index % 2 * 1.0F,
              .seed = index};
    if (index % 4 == 1) config.top_k = 3;
    if (index % 3 == 0) config.logprobs = 2;
    if (index == 2) config.stop = {"e", "th"};
    if (index == 3) config.constraint = Constraint{Constraint::Kind::regex, "[a-f ]{30}"};
    if (index == 4 && with_penalties) config.repetition_penalty = 1.3F;
  }
  return requests;
}

TEST(QueuedSteps, ChangeNoTokenOrLogprob) {
  for (const char* model : {"llama", "mistral", "qwen3_5"}) {
    for (const bool with_penalties : {false, true}) {
      Engine plain(on_cpu(model));
      const std::vector<Result> expected = run_together(plain, requests_to_queue(with_penalties));
      for (const char* options : {"", "max_total_sequence_length=128", "speculative_mode=ngram"}) {
        LogitTraffic traffic;
        Engine engine = cut_at(0, on_cpu(model, options), &traffic);
        const std::vector<Result> results = run_together(engine, requests_to_queue(with_penalties));
        for (size_t index = 0; index < results.size(); ++index) {
          EXPECT_EQ(results[index].answers, expected[index].answers) << model << options << index;
        }
        EXPECT_GT(traffic.drawn_steps, 0) << model << options;
      }
    }
  }
}

TEST(QueuedSteps, AreSubmittedBeforeTheirTokenIsReturnedAndMayBeAbandoned) {
  for (const float penalty : {1.0F, 1.3F}) {
    const Request request{
        .prompt = random_prompt(14, 1),
        .config = {.max_tokens = 9, .temperature = 0, .repetition_penalty = penalty}};
    LogitTraffic traffic;
    Engine engine = cut_at(0, on_cpu("qwen3_5"), &traffic);
    engine.add_request(request);
    engine.step();
    engine.step();
    EXPECT_EQ(traffic.submissions, 3);
    EXPECT_EQ(traffic.drawn_steps, penalty == 1 ? 1 : 0);
    engine.abort_request(request.id);
    engine.step();
    Engine plain(on_cpu("qwen3_5"));
    EXPECT_EQ(run(engine, request).answers, run(plain, request).answers);
  }
}

}  // namespace
}  // namespace plait::test
