// A model's own MTP head as the default drafter. heads_test.cpp checks what it proposes.
#include <gmock/gmock.h>

#include "base/file.h"
#include "base/json.h"
#include "base/units.h"
#include "engine/load/weights.h"
#include "engine/options.h"
#include "engine/plan/planner.h"
#include "engine/rig.h"
#include "engine/stand_in_gpu.h"
#include "engine/tools/convert.h"
#include "support/errors.h"
#include "support/families.h"
#include "support/files.h"

namespace plait::test {
namespace {

constexpr const char* kRightHead = "qwen3_5-right-mtp";

// Checks that the answers are those of no speculation, and gives the share of their tokens that
// were drafted. With three drafts a step, that is under 0.75.
double drafted_share(const std::string& model, const std::string& options) {
  SCOPED_TRACE(model + " with " + options);
  const std::vector<Request> requests = {
      {.prompt = random_prompt(37, 1),
       .config = {.n = 2, .max_tokens = 24, .seed = 1, .ignore_eos = true, .logprobs = 1}},
      {.prompt = random_prompt(5, 2),
       .config = {.max_tokens = 24, .temperature = 0.8F, .seed = 2, .ignore_eos = true}}};
  Engine plain(config_for(model, options + ";speculative_mode=disable"));
  EngineConfig usual = config_for(model, options + ";spec_draft_length=3");
  usual.speculative_mode.reset();
  Engine engine(usual);
  const std::vector<Result> expected = run_together(plain, requests);
  const std::vector<Result> results = run_together(engine, requests);
  for (size_t index = 0; index < results.size(); ++index) {
    EXPECT_EQ(results[index].error, "");
    EXPECT_EQ(results[index].answers, expected[index].answers);
  }
  const EngineStats stats = engine.stats();
  return static_cast<double>(stats.draft_tokens_accepted) /
         static_cast<double>(stats.generated_tokens);
}

// It runs the head alone, on the hidden states that the model gives.
std::vector<float> last_logits_of_head(const Path& model, const std::vector<TokenId>& tokens,
                                       const std::string& placement) {
  const EngineConfig config =
      config_for(model, "speculative_mode=mtp;quantization=f32;" + placement);
  engine::Device device = placement.empty()
                              ? engine::Device(config)
                              : engine::Device(config, stand_in_gpus({}, {card("A card", kGiB)}));
  engine::ModelSet models = engine::read_models(config, engine::Purpose::run);
  const engine::Plan plan = engine::make_plan(config, models, device, {kGiB});
  const std::vector<std::vector<PageId>> pages = {{0, 1, 2, 3}};
  const int rows = static_cast<int>(tokens.size()) - 1;
  backend::Batch batch{{tokens.begin(), tokens.end() - 1}, {{0, rows, pages, backend::kLoneState}}};

  const engine::ModelSpec& served = models.served();
  const auto weights = engine::load_weights(served, device.backend());
  const auto target = device.backend().bind(served.program, weights, plan.capacity(served));
  target->submit(batch);
  const backend::Rows features = target->read(models::kFeatures);
  std::vector<float> input;
  for (int row = 0; row < rows; ++row) {
    input.insert(input.end(), features[row].begin(), features[row].end());
  }
  target->wait();

  const engine::ModelSpec& own = *models.find(ModelRole::drafter);
  const auto head = device.backend().bind(
      own.program, engine::load_and_keep_weights(own, device, engine::Keep::calibrated, weights),
      plan.capacity(own));
  batch.tokens.assign(tokens.begin() + 1, tokens.end());
  batch.input = input;
  head->submit(batch);
  head->pick(std::array{rows - 1});
  const std::span<const float> logits = head->read(program::kLogits)[0];
  return {logits.begin(), logits.end()};
}

void expect_reference_logits(const std::string& name, const Path& model,
                             const std::string& placement = "") {
  const Json expected = parse_json(read_file(fixture("mtp") / name / "expected.json"), name);
  EXPECT_THAT(last_logits_of_head(model, expected["tokens"].get<std::vector<TokenId>>(), placement),
              testing::Pointwise(testing::FloatNear(1e-3F),
                                 expected["last_logits"].get<std::vector<float>>()))
      << model << " " << placement;
}

TEST(Mtp, LogitsAreTheReferencesFromAFolderAndFromGguf) {
  for (const std::string& name : fixtures_in("mtp")) {
    expect_reference_logits(name, fixture("models") / name);
    if (name == "deepseek_v3") continue;  // llama.cpp's converter drops its head.
    expect_reference_logits(name, fixture("gguf_architectures") / (name + ".gguf"));
  }
}

TEST(Mtp, TablesAreFoundWhereverTheModelIsCut) {
  for (const std::string name : {"qwen3_5-mtp", "qwen3_next"}) {
    for (const char* placement : {"gpu_layers=1", "gpu_layers=2", "gpu_layers=2;cpu_experts=9"}) {
      expect_reference_logits(name, fixture("models") / name,
                              std::string("device=vulkan:0;") + placement);
    }
  }
}

TEST(Mtp, ARightHeadsDraftsAreAcceptedByDefault) {
  EXPECT_GT(drafted_share(kRightHead, "threads=1"), 0.65);
}

TEST(Mtp, DraftsAreAcceptedWithPreemptionAndFewerBits) {
  EXPECT_GT(drafted_share(kRightHead, "max_total_sequence_length=96;prefill_chunk_size=7"), 0.5);
  EXPECT_GT(drafted_share(kRightHead, "quantization=q4"), 0.5);
}

// N-grams draft some of the tokens.
TEST(Mtp, AWrongHeadChangesNoAnswer) {
  for (const std::string& name : fixtures_in("mtp")) {
    EXPECT_LT(drafted_share(name, "threads=1"), 0.4);
  }
}

TEST(Mtp, AConvertedModelKeepsItsHead) {
  const TempDir folder;
  for (const std::string quantization : {"q8", "q4"}) {
    const Path converted = folder.path() / quantization;
    engine::convert_model(config_for(kRightHead, "quantization=" + quantization), converted, {});
    EXPECT_GT(drafted_share(converted.string(), "threads=1"), 0.5);
  }
  const Path latent = folder.path() / "latent";
  engine::convert_model(config_for("deepseek_v3", "quantization=f32"), latent, {});
  expect_reference_logits("deepseek_v3", latent);
}

TEST(Mtp, AModelWithoutASoundHeadRunsUnlessOneIsAskedFor) {
  const TempDir folder;
  const Path damaged = folder.path() / "model";
  copy(fixture("models") / kRightHead, damaged);
  std::string weights = read_file(damaged / "model.safetensors");
  weights.replace(weights.find("mtp.norm.weight"), 8, "mtp.nrom");
  write_file(damaged / "model.safetensors", weights);
  EXPECT_LT(drafted_share(damaged.string(), "threads=1"), 0.4);

  const auto refusal = [](const std::string& model) {
    return error_of([&] { Engine(config_for(model, "speculative_mode=mtp")); });
  };
  EXPECT_THAT(refusal(damaged.string()), testing::HasSubstr("lacks the tensor mtp.norm.weight"));
  EXPECT_THAT(refusal("qwen3_5"), testing::HasSubstr("has no MTP head"));
  EXPECT_THAT(refusal("llama"), testing::HasSubstr("has no MTP head"));
}

// transformers' defaults are the sizes of Qwen3.5-9B.
class MtpPlan : public testing::Test {
 protected:
  MtpPlan() {
    folder_.write("config.json", R"({"model_type": "qwen3_5_text", "mtp_num_hidden_layers": 1})");
  }

  MemoryPlan plan(std::int64_t bytes, const std::string& options = "threads=1") const {
    EngineConfig config{.model = folder_.path().string(), .device = "cpu"};
    engine::apply_overrides(config, options);
    config.memory_limit = bytes;
    return plan_memory(config);
  }

  TempDir folder_;
};

TEST_F(MtpPlan, CountsTheHeadsOwnWeightsAndNotTheTables) {
  const MemoryPlan with = plan(64 * kGiB, "quantization=f16");
  const MemoryPlan without = plan(64 * kGiB, "quantization=f16;speculative_mode=ngram");
  // fc, the MLP, and the queries with their gates, the keys, the values and the output.
  constexpr std::int64_t kMatrices = 4096 * (8192 + 3 * 12288 + 8192 + 1024 + 1024 + 4096);
  constexpr std::int64_t kGains = 5 * 4096 + 2 * 256;
  EXPECT_EQ(with.weights_bytes - without.weights_bytes, 2 * kMatrices + 4 * kGains);
}

TEST_F(MtpPlan, TheDefaultHeadNeverCostsContextOrBits) {
  int with_head = 0;
  int without_head = 0;
  for (std::int64_t bytes = 5 * kGiB; bytes <= 17 * kGiB; bytes += 2 * kGiB) {
    const MemoryPlan usual = plan(bytes);
    const MemoryPlan plain = plan(bytes, "speculative_mode=ngram;threads=1");
    EXPECT_EQ(usual.models[0].quantization, plain.models[0].quantization);
    EXPECT_EQ(usual.kv_cache_tokens, plain.kv_cache_tokens);
    EXPECT_EQ(usual.max_num_sequence, plain.max_num_sequence);
    ++(usual.find(ModelRole::drafter) != nullptr ? with_head : without_head);
  }
  EXPECT_GT(with_head, 0);
  EXPECT_GT(without_head, 0);
}

}  // namespace
}  // namespace plait::test
