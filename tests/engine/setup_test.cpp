// Options, the memory plan, and the two measurements.
#include <gmock/gmock.h>

#include <cmath>

#include "base/units.h"
#include "engine/options.h"
#include "engine/rig.h"
#include "engine/tools/perplexity.h"
#include "engine/tools/speed.h"
#include "support/errors.h"
#include "support/files.h"

namespace plait::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(Options, OverridesTakeMlcsNamesAndAliases) {
  EngineConfig config;
  engine::apply_overrides(
      config,
      " max_total_seq_length = 2560;;mode=server; quantization=q4f16_1;memory-limit=1.5GiB;"
      "gpu_memory_utilization=0.5;additional_models=head,head.so;speculative_mode=ngram;");
  EXPECT_EQ(config.max_total_sequence_length, 2560);
  EXPECT_EQ(config.mode, Mode::server);
  EXPECT_EQ(config.quantization, Quantization::q4);
  EXPECT_EQ(config.memory_limit, 1536 * kMiB);
  EXPECT_EQ(config.gpu_memory_utilization, 0.5);
  EXPECT_THAT(config.additional_models, ElementsAre("head"));
  EXPECT_EQ(config.speculative_mode, SpeculativeMode::ngram);
}

TEST(Options, AWrongOneIsAUsageErrorThatNamesIt) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"colour=red", "colour"},
      {"=1", "no engine option"},
      {"threads", "has no value"},
      {"threads=two", "--threads"},
      {"threads=2x", "--threads"},
      {"threads=0", "--threads"},
      {"mode=", "local|interactive|server"},
      {"quantization=q3f16_1", "f32|f16|q8|q4"},
      {"gpu_layers=-1", "--gpu-layers"},
      {"device=tpu", "--device"},
      {"memory_limit=lots", "8GiB"},
      {"memory_limit=0", "--memory-limit"},
      {"max_num_sequence=-1", "--max-num-sequence"},
      {"context_window_size=99999999999", "--context-window-size"},
      {"gpu_memory_utilization=nan", "--gpu-memory-utilization"},
  };
  for (const auto& wrong : cases) {
    EXPECT_THAT([&] { plan_memory(config_for("llama", wrong.first)); },
                testing::ThrowsMessage<UsageError>(HasSubstr(wrong.second)));
  }
}

TEST(Options, WhatThisBuildCannotDoIsRefused) {
  for (const std::string absent : {"vulkan:99", "cuda:99"}) {
    EXPECT_THAT(error_of([&] { Engine(config_for("llama", "device=" + absent)); }),
                HasSubstr("Cannot use --device " + absent));
  }
  EXPECT_THAT(error_of([] { Engine(config_for("llama", "tensor_parallel_shards=2")); }),
              HasSubstr("--tensor-parallel-shards"));
}

// Llama 3.1 8B's shape, as a folder with nothing but a config.
class Planning : public testing::Test {
 protected:
  static constexpr std::int64_t kTokenBytes =
      2 * 32 * 8 * 128 * 2;  // K and V, layers, heads, size, f16.

  Planning() { write_config(R"("model_type": "llama")"); }
  void write_config(const std::string& more) {
    folder.write("config.json",
                 R"({"vocab_size": 128256, "hidden_size": 4096, "intermediate_size": 14336,
        "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8,
        "max_position_embeddings": 131072, )" +
                     more + "}");
  }
  MemoryPlan plan(const std::string& options) const {
    MemoryPlan result = plan_memory(config_for(folder.path(), "memory_limit=64GiB;" + options));
    EXPECT_EQ(result.total_bytes, result.weights_bytes + result.kv_cache_bytes +
                                      result.buffers_bytes + result.runtime_bytes);
    EXPECT_LE(result.total_bytes, result.budget_bytes);
    return result;
  }
  std::string refusal(const std::string& options) const {
    return error_of([&] { plan(options); });
  }
  std::string weights_plus(std::int64_t bytes) const {
    return "memory_limit=" + std::to_string(plan("").weights_bytes + bytes) + ";";
  }

  TempDir folder;
};

TEST_F(Planning, LocalModeKeepsThePoolBetween8kAnd32kTokens) {
  const MemoryPlan local = plan("");
  EXPECT_EQ(local.budget_bytes, 64 * kGiB);
  EXPECT_EQ(local.models[0].quantization, "q4");
  EXPECT_EQ(local.max_num_sequence, 32);
  EXPECT_EQ(local.kv_cache_tokens, 32768);
  EXPECT_EQ(local.context_window_size, 32768);
  EXPECT_EQ(local.kv_cache_bytes, 32768 * kTokenBytes);
  EXPECT_EQ(plan("context_window_size=2048").kv_cache_tokens, 8192);
  EXPECT_EQ(plan("quantization=f32").kv_cache_bytes, 2 * local.kv_cache_bytes);
}

TEST_F(Planning, Past4kTokensLocalModeTakesHalfOfWhatTheWeightsLeave) {
  EXPECT_EQ(plan(weights_plus(3 * kGiB)).kv_cache_bytes, 1536 * kMiB);
  EXPECT_EQ(plan(weights_plus(800 * kMiB)).kv_cache_tokens, 4096);
}

TEST_F(Planning, InteractiveModeHoldsOneContextAndServerModeThreeQuartersOfTheBudget) {
  const MemoryPlan interactive = plan("mode=interactive");
  EXPECT_EQ(interactive.max_num_sequence, 1);
  EXPECT_EQ(interactive.kv_cache_tokens, 131072);
  const MemoryPlan server = plan("mode=server");
  EXPECT_EQ(server.max_num_sequence, 256);
  EXPECT_LE(server.total_bytes, 48 * kGiB);
  EXPECT_GT(server.total_bytes, 48 * kGiB - 32 * kTokenBytes);
}

TEST_F(Planning, ReservesNoMoreCacheThanTheSequencesCanUse) {
  for (const std::string mode : {"local", "interactive", "server"}) {
    EXPECT_EQ(plan("context_window_size=200;max_num_sequence=1;mode=" + mode).kv_cache_tokens, 208);
  }
}

TEST_F(Planning, ShrinksTheStepAndTheCacheWhenMemoryIsALittleAboveTheWeights) {
  const MemoryPlan tight = plan(weights_plus(160 * kMiB));
  EXPECT_LT(tight.prefill_chunk_size, plan("").prefill_chunk_size);
  EXPECT_GE(tight.kv_cache_tokens, 256);
  EXPECT_EQ(tight.context_window_size, tight.kv_cache_tokens);
}

TEST_F(Planning, HonoursEverySizeThatIsSet) {
  const MemoryPlan given = plan(
      "max_num_sequence=700;max_total_sequence_length=50000;context_window_size=40000;prefill_"
      "chunk_size=1000");
  EXPECT_EQ(given.max_num_sequence, 700);
  EXPECT_EQ(given.kv_cache_tokens, 50000);
  EXPECT_EQ(given.context_window_size, 40000);
  EXPECT_EQ(given.prefill_chunk_size, 1000);
  EXPECT_GE(plan("max_num_sequence=700").prefill_chunk_size, 700);
  EXPECT_EQ(plan(weights_plus(9 * kGiB) + "context_window_size=65536").kv_cache_tokens, 65536);
  EXPECT_EQ(
      plan("context_window_size=4096;max_total_sequence_length=800").max_single_sequence_length,
      800);
}

TEST_F(Planning, ARefusalListsEveryTermAndTheOptionAtFault) {
  const auto every_term = AllOf(HasSubstr("weights"), HasSubstr("KV cache"), HasSubstr("buffers"),
                                HasSubstr("runtime"), HasSubstr("total"));
  EXPECT_THAT(refusal("memory_limit=3GiB"),
              AllOf(every_term, HasSubstr("3.00 GiB"), HasSubstr("raise --memory-limit")));
  EXPECT_THAT(refusal("memory_limit=8GiB;max_total_sequence_length=65536"),
              AllOf(every_term, HasSubstr("lower --max-total-sequence-length")));
  EXPECT_THAT(refusal("memory_limit=8GiB;context_window_size=65536"),
              AllOf(every_term, HasSubstr("lower --context-window-size")));
  EXPECT_THAT(refusal("context_window_size=131073"),
              AllOf(HasSubstr("131,073"), HasSubstr("131,072")));
}

TEST_F(Planning, OnceItFitsMoreMemoryNeverMakesItFail) {
  bool has_fitted = false;
  for (std::int64_t spare = 0; spare < 300 * kMiB; spare += 9 * kMiB) {
    const bool fits = refusal(weights_plus(spare)) == "(nothing was thrown)";
    EXPECT_TRUE(fits || !has_fitted) << spare;
    has_fitted = fits;
  }
  EXPECT_TRUE(has_fitted);
}

TEST_F(Planning, ASlidingWindowNeedsNoCacheForTheRestOfTheContext) {
  write_config(R"("model_type": "mistral", "sliding_window": 4096)");
  EXPECT_LT(plan("mode=interactive").kv_cache_bytes, 5000 * kTokenBytes);
  EXPECT_EQ(plan(weights_plus(kGiB) + "context_window_size=131072").max_single_sequence_length,
            131072);
}

TEST(Budget, OnlyAPlanMayAssumeMoreMemoryThanThereIs) {
  const EngineConfig config = config_for("llama", "memory_limit=1000TiB");
  EXPECT_EQ(plan_memory(config).budget_bytes, 1000 * 1024 * kGiB);
  EXPECT_LT(Engine(config).memory_plan().budget_bytes, 1000 * 1024 * kGiB);
}

std::string long_text() {
  std::string text;
  for (int line = 0; line < 150; ++line)
    text += "The strands go over " + std::to_string(line * line) + ".\n";
  return text;
}

TEST(Perplexity, ScoresTheSecondHalfOfEachWindow) {
  const EngineConfig config = config_for("qwen2", "prefill_chunk_size=100");
  Engine engine(config);
  const std::vector<TokenId> tokens = engine.tokenize(long_text());
  double sum = 0;
  for (const int first : {0, 512}) {
    const Result scored = run(
        engine,
        {0, {&tokens.at(first), &tokens.at(first + 512)}, {.max_tokens = 0, .prompt_logprobs = 0}});
    for (int row = 256; row < 511; ++row) sum -= scored.prompt_logprobs[row].chosen.logprob;
  }
  const auto result = engine::measure_perplexity(config, long_text(), {.chunks = 2});
  EXPECT_EQ(result.scored_tokens, 510);
  EXPECT_NEAR(std::log(result.perplexity.value), sum / 510, 1e-5);
  EXPECT_THAT(error_of([&] { engine::measure_perplexity(config, "Too short.", {}); }),
              HasSubstr("512"));
}

TEST(Perplexity, DivergenceIsZeroFromItselfAndGrowsWithCoarserWeights) {
  const auto at = [](const std::string& quantization) {
    const EngineConfig config = config_for("llama", "quantization=" + quantization);
    return engine::measure_perplexity(config, long_text(), {1, config.model});
  };
  const auto exact = at("f32");
  EXPECT_EQ(exact.against->kl_divergence.value, 0);
  EXPECT_EQ(exact.against->same_top_token, 1);
  const auto q8 = at("q8").against.value();
  EXPECT_EQ(q8.perplexity.value, exact.perplexity.value);
  EXPECT_GT(q8.kl_divergence.value, 0);
  EXPECT_GT(at("q4").against->kl_divergence.value, q8.kl_divergence.value);
}

TEST(Speed, RunsEverySampleAtOnceOnOneSharedPrompt) {
  const auto result =
      engine::measure_speed(config_for("llama", "mode=interactive"),
                            {.prompt_tokens = 64, .decode_tokens = 20, .n = 4, .repeats = 2});
  EXPECT_EQ(result.runs.size(), 2U);
  EXPECT_EQ(result.median.peak_kv_pages, 4 + 4 * 2);
  EXPECT_GT(result.median.decode.tokens_per_second, 0);
  EXPECT_THROW(engine::measure_speed(config_for("llama"), {.repeats = 0}), UsageError);
}

}  // namespace
}  // namespace plait::test
