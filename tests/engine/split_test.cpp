// A model cut between the CPU and a stand-in GPU, which lists tokens, against the CPU alone.
#include <gmock/gmock.h>

#include "backend/cpu/cpu_backend.h"
#include "backend/split/split_backend.h"
#include "engine/core.h"
#include "engine/rig.h"
#include "engine/stand_in_gpu.h"
#include "support/files.h"

namespace plait::test {
namespace {

// Cuts every program that can be cut at one layer.
class CutAt final : public backend::Backend {
 public:
  CutAt(int cpu_layers, ThreadPool& pool, LogitTraffic* traffic)
      : cpu_layers_(cpu_layers),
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
    return split_->load(program, source, {options.progress, placement_of(program)});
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
    return {.cpu_layers = is_draft_head ? 0 : cpu_layers_};
  }
  backend::Capacity placed(const program::Program& program, backend::Capacity capacity) const {
    capacity.placement = placement_of(program);
    return capacity;
  }

  int cpu_layers_;
  std::unique_ptr<Backend> split_;
};

Engine cut_at(int cpu_layers, const EngineConfig& config, LogitTraffic* traffic = nullptr) {
  return engine::Core::engine_on(
      config, [&](ThreadPool& pool) { return std::make_unique<CutAt>(cpu_layers, pool, traffic); });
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

TEST(Split, EveryFamilyGivesTheSameBitsWhereverItIsCut) {
  for (const auto& folder : std::filesystem::directory_iterator(fixture("models"))) {
    if (!std::filesystem::exists(folder.path() / "config.json")) continue;
    const EngineConfig config = on_cpu(folder.path(), "prefill_chunk_size=40");
    Engine whole(config);
    const auto expected = forked_answers(whole, 1);
    for (int layer = 1; layer <= whole.memory_plan().places[0].layers; ++layer) {
      Engine halves = cut_at(layer, config);
      EXPECT_EQ(forked_answers(halves, 1), expected) << folder.path() << " at " << layer;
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

TEST(DeviceTopK, BringBackTokensAndNoRowsUnlessLogprobsAreWanted) {
  const EngineConfig config =
      on_cpu("llama", "spec_draft_length=2;additional_models=" + fixture("models/llama").string());
  Engine plain(config);
  LogitTraffic traffic;
  Engine engine = cut_at(0, config, &traffic);
  EXPECT_EQ(forked_answers(engine, {}), forked_answers(plain, {}));
  EXPECT_GT(traffic.top_k_lists, 10);
  EXPECT_EQ(traffic.row_reads, 0);
  EXPECT_EQ(forked_answers(engine, 0), forked_answers(plain, 0));
  EXPECT_GT(traffic.row_reads, 0);
}

}  // namespace
}  // namespace plait::test
