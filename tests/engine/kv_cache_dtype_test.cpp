// --kv-cache-dtype: what it saves, what it costs, and that the same request keeps its tokens.
#include <gtest/gtest.h>

#include "engine/rig.h"
#include "engine/tools/perplexity.h"
#include "support/files.h"

namespace plait::test {
namespace {

TEST(KvCacheDtype, Q8TakesAByteForEachNumberAndAScaleForEachHead) {
  const TempDir folder;
  folder.write("config.json", R"({"model_type": "llama", "vocab_size": 1000, "hidden_size": 512,
      "intermediate_size": 1024, "num_hidden_layers": 3, "num_attention_heads": 4,
      "num_key_value_heads": 2, "max_position_embeddings": 4096})");
  const auto head_bytes = [&](const std::string& options) {
    const MemoryPlan plan = plan_memory(config_for(folder.path(), options));
    return plan.kv_cache_bytes / (plan.kv_cache_tokens * 3 * 2 * 2);  // Layers, heads, K and V.
  };
  EXPECT_EQ(head_bytes("quantization=q8"), 2 * 128);
  EXPECT_EQ(head_bytes("quantization=q8;kv_cache_dtype=f32"), 4 * 128);
  EXPECT_EQ(head_bytes("quantization=f32;kv_cache_dtype=f16"), 2 * 128);
  EXPECT_EQ(head_bytes("kv_cache_dtype=q8"), 128 + 2);
}

TEST(KvCacheDtype, PerplexityMeasuresItAgainstAnF32Cache) {
  std::string text;
  for (int line = 0; line < 100; ++line) text += "Strand " + std::to_string(line * line) + ".\n";
  const auto divergence = [&](const std::string& type) {
    const EngineConfig config = config_for("llama", "quantization=f32;kv_cache_dtype=" + type);
    return engine::measure_perplexity(config, text, {1, config.model}).against->kl_divergence.value;
  };
  const double q8 = divergence("q8");
  EXPECT_GT(q8, divergence("f16"));
  EXPECT_LT(q8, 0.01);
}

TEST(KvCacheDtype, Q8KeepsTokensWithWindowsSamplesPreemptionAndDrafters) {
  std::vector<Request> requests;
  for (const int length : {20, 37, 50}) {
    requests.push_back(
        {.prompt = random_prompt(length, 1),
         .config = {.n = 3, .max_tokens = 30, .seed = 1, .ignore_eos = true, .logprobs = 1}});
  }
  const std::map<std::string, std::string> drafters = {
      {"llama", "heads/eagle"}, {"mistral", "heads/eagle-windowed"}, {"gemma2", "models/gemma2"}};
  for (const auto& [model, drafter] : drafters) {
    Engine alone(config_for(model, "kv_cache_dtype=q8;max_num_sequence=1"));
    const std::vector<Result> expected = run_together(alone, requests);
    for (const std::string limits : {"threads=3", "max_total_seq_length=96;prefill_chunk_size=7"}) {
      EngineConfig config = config_for(model, "kv_cache_dtype=q8;spec_draft_length=3;" + limits);
      config.speculative_mode.reset();
      config.additional_models = {fixture(drafter)};
      Engine engine(config);
      const std::vector<Result> results = run_together(engine, requests);
      for (size_t index = 0; index < requests.size(); ++index) {
        EXPECT_EQ(results[index].error, "");
        EXPECT_EQ(results[index].answers, expected[index].answers) << model << " " << limits;
      }
      EXPECT_GT(engine.stats().draft_tokens, 0);
    }
  }
}

}  // namespace
}  // namespace plait::test
