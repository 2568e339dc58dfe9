// Engines on several ranks, which are threads here, against the same engines on one.
#include "engine/ranks/ranks.h"

#include <gmock/gmock.h>

#include "backend/cpu/cpu_backend.h"
#include "backend/ranks/shard_backend.h"
#include "base/file.h"
#include "engine/load/weights.h"
#include "engine/rig.h"
#include "engine/tools/perplexity.h"
#include "support/families.h"
#include "support/files.h"
#include "support/thread_ranks.h"

namespace plait::test {
namespace {

using testing::AllOf;
using testing::Each;
using testing::HasSubstr;

// Returns what each rank threw. `vary` may give the others another config than rank 0's.
std::vector<std::string> on_ranks(int ranks, EngineConfig config,
                                  const engine::RankCommand& command,
                                  const std::function<void(EngineConfig&)>& vary = {}) {
  config.tensor_parallel_shards = ranks;
  return ThreadRanks(ranks).run([&](backend::Transport& transport) {
    EngineConfig own = config;
    if (vary && transport.rank() == ranks - 1) vary(own);
    engine::run_as_rank(transport, own, command);
  });
}

// They share a prefix, and do not all fit a cache of 64 tokens.
std::vector<Request> crowded_requests() {
  std::vector<Request> requests;
  for (int index = 0; index < 3; ++index) {
    requests.push_back({.prompt = random_prompt(14 + 7 * index, index / 2),
                        .config = {.n = 3 - index, .max_tokens = 20, .seed = index}});
    GenerationConfig& config = requests.back().config;
    config.ignore_eos = true;
    config.logprobs = 2;
    if (index == 0) config.logit_bias = {{70, 100}, {71, 100}};  // This makes n-grams draft.
  }
  return requests;
}

// Gives the stats of the last run.
EngineStats expect_one_ranks_answers(const EngineConfig& config,
                                     std::initializer_list<int> counts) {
  EngineConfig plain = config;
  plain.speculative_mode = SpeculativeMode::disable;
  plain.spec_draft_length = 0;
  plain.additional_models.clear();
  plain.max_total_sequence_length.reset();
  Engine alone(plain);
  std::vector<Result> expected;
  for (const Request& request : crowded_requests()) expected.push_back(run(alone, request));

  EngineStats stats;
  for (const int ranks : counts) {
    const auto errors = on_ranks(ranks, config, [&](const EngineConfig& own) {
      Engine engine(own);
      const std::vector<Result> results = run_together(engine, crowded_requests());
      for (size_t index = 0; index < results.size(); ++index) {
        EXPECT_EQ(results[index].answers, expected[index].answers) << ranks << " ranks";
      }
      stats = engine.stats();
    });
    EXPECT_THAT(errors, Each(""));
  }
  return stats;
}

TEST(Ranks, HaveAdaptersAndRestoreTheirPartsOfPagesAndStates) {
  const TempDir folder;
  EngineConfig config =
      config_for("qwen3_5", "lora_modules=a=" + fixture("lora/qwen3_5-linear").string());
  const Request request{.prompt = random_prompt(40, 1),
                        .config = {.max_tokens = 4, .seed = 1, .logprobs = 2, .adapter = "a"}};
  Engine alone(config);
  const Result expected = run(alone, request);
  config.prefix_cache_dir = folder.path().string();
  for (const auto& [ranks, cached] : {std::pair{3, 0}, {3, 32}, {2, 0}}) {
    const auto errors = on_ranks(ranks, config, [&, tokens = cached](const EngineConfig& own) {
      Engine engine(own);
      const Result result = run(engine, request);
      EXPECT_EQ(result.answers, expected.answers);
      EXPECT_EQ(result.usage.cached_tokens, tokens);
    });
    EXPECT_THAT(errors, Each(""));
  }
}

// Returns the first output for each token of a short text, with no engine in between.
std::vector<float> outputs_on(backend::Backend& backend, const engine::ModelSpec& model) {
  const program::Program& program = model.program;
  const auto executor = backend.bind(program, engine::load_weights(model, backend), {5, 5, 32});
  std::vector<std::vector<PageId>> tables(program.cache.groups.size());
  for (PageId group = 0; group < std::ssize(tables); ++group) tables[group] = {group};
  const TokenId last = model.hparams.vocabulary - 1;
  const backend::Batch batch{{3, last / 2, last, 17, 4}, {{0, 5, tables, backend::kLoneState}}};
  executor->submit(batch);
  executor->wait();
  executor->pick(std::vector{0, 1, 2, 3, 4});
  const backend::Rows rows = executor->read(program.outputs[0].name);
  std::vector<float> outputs;
  for (int row = 0; row < 5; ++row)
    outputs.insert(outputs.end(), rows[row].begin(), rows[row].end());
  return outputs;
}

// Some fixtures have one layer and no tokenizer, and would be taken for draft heads.
engine::ModelSpec spec_of(const test::Path& path, std::optional<Quantization> quantization) {
  if (path.parent_path().filename() == "embeddings") {
    return engine::read_model_spec(path.string(), quantization);
  }
  const formats::ModelFiles files(path.string());
  const formats::Config config = formats::read_model_config(files);
  return engine::make_model_spec(files, config, models::record(config), quantization);
}

void expect_one_ranks_outputs(const test::Path& path, std::optional<Quantization> quantization,
                              std::initializer_list<int> counts) {
  const auto run_on = [&](backend::Backend& backend) {
    return outputs_on(backend, spec_of(path, quantization));
  };
  ThreadPool alone(1);
  const std::vector<float> expected = run_on(*backend::make_cpu_backend(alone));
  for (const int ranks : counts) {
    const auto errors = ThreadRanks(ranks).run([&](backend::Transport& transport) {
      ThreadPool pool(1);
      backend::ShardBackend shard(backend::make_cpu_backend(pool), transport, pool);
      const std::vector<float> outputs = run_on(shard);
      EXPECT_TRUE(transport.rank() > 0 || outputs == expected) << path << " on " << ranks;
    });
    EXPECT_THAT(errors, Each("")) << path;
  }
}

class RanksOfEachFamily : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Ranks, RanksOfEachFamily, testing::ValuesIn(every_family()),
                         named_by_fixture);

class RanksOfEachKind : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Ranks, RanksOfEachKind, testing::ValuesIn(each_kind_of_family()),
                         named_by_fixture);

TEST_P(RanksOfEachFamily, GiveOneRanksLogitsAtF32) {
  expect_one_ranks_outputs(fixture("models") / GetParam(), Quantization::f32, {2, 3, 4});
}

TEST_P(RanksOfEachKind, GiveOneRanksTokensWithSamplesPreemptionAndDrafts) {
  const std::string options =
      "max_total_seq_length=64;speculative_mode=ngram;spec_draft_length=3;spec_tree_width=2";
  const EngineStats stats =
      expect_one_ranks_answers(config_for(GetParam(), options + ";max_num_sequence=6"), {2, 3, 4});
  // Windows free so many pages that such short answers all fit.
  const auto groups = spec_of(fixture("models") / GetParam(), {}).program.cache.groups;
  EXPECT_TRUE(stats.preemptions > 0 || groups.back().window.size > 0);
  EXPECT_GT(stats.draft_tokens, 0);
}

TEST(Ranks, ReadTheirShardsFromEveryKindOfFile) {
  for (const char* model :
       {"gguf/quantized.gguf", "gguf/qwen2-00001-of-00002.gguf", "gguf_architectures/gpt-oss.gguf",
        "gguf_architectures/gptneox.gguf", "mlc/llama-q3f16_1", "mlc/gpt2-q4f16_0",
        "packed/awq-experts", "packed/gptq-act-order", "converted-v1/phi3", "models/gpt_oss-mxfp4",
        "fp8/block-experts", "nvfp4/modelopt", "mlc/llama-q4f16_ft",
        "models/qwen3_5_moe-multimodal", "embeddings/bert", "embeddings/qwen3"}) {
    expect_one_ranks_outputs(fixture(model), std::nullopt, {3});
  }
  expect_one_ranks_outputs(fixture("models/llama"), Quantization::q4, {3});
}

TEST(Ranks, RunTheModelsOwnHead) {
  EngineConfig config = config_for("qwen3_5-right-mtp", "spec_draft_length=2;spec_tree_width=2");
  config.speculative_mode.reset();
  EXPECT_GT(expect_one_ranks_answers(config, {2, 3}).draft_tokens_accepted, 10);
  expect_one_ranks_answers(config_for("qwen3_next", "spec_draft_length=2;speculative_mode=mtp"),
                           {2});
}

TEST(Ranks, RunEveryKindOfDrafter) {
  for (const char* drafter : {"models/llama-draft", "models/llama", "heads/eagle",
                              "heads/eagle3-speculators", "heads/medusa"}) {
    SCOPED_TRACE(drafter);
    const EngineConfig config =
        config_for("llama", "spec_draft_length=2;max_total_seq_length=96;additional_models=" +
                                fixture(drafter).string());
    EXPECT_GT(expect_one_ranks_answers(config, {3}).draft_tokens, 0);
  }
}

TEST(Ranks, MergeAnAdapter) {
  expect_one_ranks_answers(config_for("phi3", "lora=" + fixture("lora/phi3-stacked").string()),
                           {2});
}

TEST(Ranks, ChangeToLongRopesLongFactorsTogether) {
  expect_one_ranks_answers(config_for("../longrope"), {2});
}

TEST(Ranks, EmbedBesideAChatModel) {
  EngineConfig config = config_for("llama");
  config.embedding_model = fixture("embeddings/bert");
  const auto embed = [](const EngineConfig& own) {
    Engine engine(own);
    engine.add_embedding_request({1, {5, 6, 7}});
    return engine.step().at(0).embedding;
  };
  const std::vector<float> expected = embed(config);
  EXPECT_THAT(
      on_ranks(2, config, [&](const EngineConfig& own) { EXPECT_EQ(embed(own), expected); }),
      Each(""));
}

TEST(Ranks, MeasurePerplexityAgainstABaseline) {
  std::string text;
  for (int number = 0; number < 200; ++number) text += std::to_string(number * 37) + " ";
  const auto divergence = [&](const EngineConfig& own) {
    return engine::measure_perplexity(own, text, {1, own.model}).against->kl_divergence.value;
  };
  const EngineConfig config{.model = fixture("models/qwen3"), .threads = 1};
  const double expected = divergence(config);
  const auto check = [&](const EngineConfig& own) { EXPECT_EQ(divergence(own), expected); };
  EXPECT_THAT(on_ranks(2, config, check), Each(""));
}

TEST(Ranks, AllGatherFourTimesALayer) {
  const engine::ModelSpec model = engine::read_model_spec(fixture("models/llama").string(), {});
  ThreadRanks ranks(2);
  ranks.run([&](backend::Transport& transport) {
    ThreadPool pool(1);
    backend::ShardBackend shard(backend::make_cpu_backend(pool), transport, pool);
    outputs_on(shard, model);
  });
  EXPECT_EQ(ranks.traffic(0).exchanges, 4 * model.hparams.layers + 2);
  // Rank 1 sends its heads, hidden state twice, and inner values, each padded to blocks of 32.
  const int layer_floats = 64 + 32 + 96 + 32;
  EXPECT_EQ(ranks.traffic(0).received_bytes,
            5 * 4 * (64 + model.hparams.layers * layer_floats + 384 / 2));
}

TEST(Ranks, EachHoldOnlyTheirShardOfWeightsAndCache) {
  const TempDir folder;
  folder.write("config.json", R"({"model_type": "llama", "vocab_size": 32768, "hidden_size": 2048,
      "num_hidden_layers": 2, "num_attention_heads": 32, "num_key_value_heads": 4,
      "intermediate_size": 8192})");
  EngineConfig config{.model = folder.path(), .device = "cpu", .memory_limit = 1 << 30};
  const MemoryPlan whole = plan_memory(config);
  for (const int ranks : {2, 4, 8}) {
    config.tensor_parallel_shards = ranks;
    const MemoryPlan plan = plan_memory(config);
    ASSERT_EQ(std::ssize(plan.places), ranks);
    for (const MemoryPlan::Place& place : plan.places) {
      EXPECT_NEAR(place.weights_bytes * ranks / static_cast<double>(whole.weights_bytes), 1, 0.02);
      EXPECT_EQ(place.kv_cache_bytes * std::min(ranks, 4), whole.kv_cache_bytes);
    }
  }
}

TEST(Ranks, RefuseOtherFilesOrOptionsButTakeACopy) {
  const TempDir copy;
  std::filesystem::copy(fixture("models/llama"), copy.path());
  const auto start_with = [](const std::function<void(EngineConfig&)>& vary) {
    return on_ranks(
        3, config_for("llama"), [](const EngineConfig& own) { Engine engine(own); }, vary);
  };
  const auto use_copy = [&](EngineConfig& own) { own.model = copy.path(); };
  EXPECT_THAT(start_with(use_copy), Each(""));

  std::string weights = read_file(copy.path() / "model.safetensors");
  weights[weights.size() / 2] ^= 1;
  copy.write("model.safetensors", weights);
  EXPECT_THAT(
      start_with(use_copy),
      testing::ElementsAre(AllOf(HasSubstr("different model files"), HasSubstr("rank 2")), "", ""));
  EXPECT_THAT(start_with([](EngineConfig& own) { own.quantization = Quantization::f16; })[0],
              HasSubstr("--quantization"));
  EXPECT_THAT(start_with([](EngineConfig& own) { own.model = "/no/such/model"; })[0],
              AllOf(HasSubstr("On rank 2"), HasSubstr("/no/such/model")));
  EXPECT_THAT(start_with([](EngineConfig& own) { own.memory_limit = 1 << 20; })[0],
              AllOf(HasSubstr("does not fit"), HasSubstr("for rank 2")));
}

TEST(Ranks, ALostOneFailsEveryRequestAndTheEngine) {
  ThreadRanks ranks(2);
  const EngineConfig config = config_for("llama", "tensor_parallel_shards=2");
  const auto errors = ranks.run([&](backend::Transport& transport) {
    engine::run_as_rank(transport, config, [&](const EngineConfig& own) {
      Engine engine(own);
      engine.add_request(crowded_requests()[0]);
      Results results;
      gather(engine.step(), results);
      ranks.lose("The link is down.");
      while (engine.has_work()) gather(engine.step(), results);
      EXPECT_THAT(results[0].error, HasSubstr("The link is down."));
      EXPECT_THAT(engine.failure(), HasSubstr("The link is down."));
    });
  });
  EXPECT_THAT(errors, testing::ElementsAre("", "The link is down."));
}

}  // namespace
}  // namespace plait::test
