// The memory plan with a GPU, for Llama 3.1 8B's shape on stand-in cards.
#include <gmock/gmock.h>

#include "base/units.h"
#include "engine/load/drafting.h"
#include "engine/options.h"
#include "engine/rig.h"
#include "engine/stand_in_gpu.h"
#include "support/errors.h"
#include "support/files.h"

namespace plait::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class GpuPlan : public testing::Test {
 protected:
  static constexpr std::int64_t kLayerTokenBytes = 2 * 8 * 128 * 2;  // K and V, heads, size, f16.

  GpuPlan() { write_config(R"("model_type": "llama")"); }
  void write_config(const std::string& more) {
    folder.write("config.json",
                 R"({"vocab_size": 128256, "hidden_size": 4096, "intermediate_size": 14336,
        "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8,
        "head_dim": 128, "max_position_embeddings": 131072, )" +
                     more + "}");
  }

  MemoryPlan plan(const StandInCard& gpu, const std::string& options = "") {
    EngineConfig config = config_for(folder.path(), "device=vulkan:0");
    config.gpu_layers.reset();
    config.cpu_experts.reset();
    engine::apply_overrides(config, options);
    engine::ModelSet models = engine::read_models(config, engine::Purpose::plan);
    const engine::Device device(config, stand_in_gpus({}, {gpu}));
    MemoryPlan memory =
        engine::make_plan(config, models, device, {host_bytes, "--memory-limit"}).memory;
    std::int64_t total = 0;
    for (const MemoryPlan::Place& place : memory.places) {
      EXPECT_LE(place.total_bytes, place.budget_bytes);
      total += place.total_bytes;
    }
    EXPECT_EQ(memory.total_bytes, total);
    EXPECT_LE(memory.total_bytes, memory.budget_bytes);
    return memory;
  }
  MemoryPlan plan(std::int64_t gpu_bytes, const std::string& options = "") {
    return plan(card("GPU", gpu_bytes), options);
  }

  TempDir folder;
  std::int64_t host_bytes = 16 * kGiB;
};

TEST_F(GpuPlan, AModelThatFitsLeavesNoWeightsOrCacheInMainMemory) {
  const MemoryPlan memory = plan(24 * kGiB);
  EXPECT_EQ(memory.places[1].layers, 32);
  EXPECT_EQ(memory.places[0].weights_bytes + memory.places[0].kv_cache_bytes, 0);
  EXPECT_EQ(memory.places[1].kv_cache_bytes, 32768 * 32 * kLayerTokenBytes);
}

TEST_F(GpuPlan, TheBudgetIsAFractionOfTheCardAndNeverAllThatIsFree) {
  StandInCard gpu = card("GPU", 20 * kGiB);
  EXPECT_EQ(plan(gpu).places[1].budget_bytes, 17 * kGiB);
  const MemoryPlan::Place half = plan(gpu, "gpu_memory_utilization=0.5;mode=server").places[1];
  EXPECT_EQ(half.budget_bytes, 10 * kGiB);
  EXPECT_GT(half.total_bytes, 10 * kGiB - 4 * kMiB);
  gpu.info.free_bytes = 7 * kGiB;
  EXPECT_EQ(plan(gpu).places[1].budget_bytes, 7 * kGiB - 512 * kMiB);
  EXPECT_EQ(plan(card("Small", 4 * kGiB), "gpu_memory_utilization=1").places[1].budget_bytes,
            4 * kGiB - 256 * kMiB);
}

TEST_F(GpuPlan, ASmallCardKeepsAsManyLayersAsFitWithTheirOwnWeightsAndCache) {
  const MemoryPlan memory = plan(4 * kGiB);
  const int on_gpu = memory.places[1].layers;
  EXPECT_THAT(on_gpu, AllOf(testing::Gt(10), testing::Lt(32)));
  EXPECT_EQ(memory.places[0].layers, 32 - on_gpu);
  EXPECT_EQ(memory.weights_bytes, plan(24 * kGiB).weights_bytes);
  EXPECT_GE(memory.kv_cache_tokens, 4096);
  for (const MemoryPlan::Place& place : memory.places) {
    EXPECT_EQ(place.kv_cache_bytes, kLayerTokenBytes * memory.kv_cache_tokens * place.layers);
  }
  EXPECT_THAT(describe(memory), HasSubstr("vulkan:0: " + std::to_string(on_gpu) + " layers"));

  const std::string one_more =
      "max_total_seq_length=4096;prefill_chunk_size=512;gpu_layers=" + std::to_string(on_gpu + 1);
  EXPECT_THAT(error_of([&] { plan(4 * kGiB, one_more); }),
              AllOf(HasSubstr("on vulkan:0"), HasSubstr("leave out --gpu-layers"),
                    HasSubstr("raise --gpu-memory-utilization")));
  EXPECT_LT(plan(4 * kGiB, "context_window_size=32768").places[1].layers, on_gpu);
  EXPECT_EQ(plan(256 * kMiB).places[1].layers, 0);
}

TEST_F(GpuPlan, GpuLayersFixesTheSplit) {
  EXPECT_EQ(plan(24 * kGiB, "gpu_layers=5").places[1].layers, 5);
  EXPECT_EQ(plan(24 * kGiB, "gpu_layers=99").places[1].layers, 32);
  EXPECT_EQ(plan(24 * kGiB, "gpu_layers=0").places.size(), 1U);
  EXPECT_THAT(error_of([&] { plan(24 * kGiB, "device=cpu;gpu_layers=5"); }),
              HasSubstr("no GPU is in use"));
}

TEST_F(GpuPlan, AMixtureKeepsEveryLayerOnTheCardAndAsFewExpertsOffItAsMust) {
  write_config(R"("model_type": "mixtral", "num_local_experts": 8, "num_experts_per_tok": 2)");
  host_bytes = 32 * kGiB;
  const MemoryPlan whole = plan(48 * kGiB);
  EXPECT_EQ(whole.places[1].cpu_experts, 0);
  const MemoryPlan memory = plan(12 * kGiB);
  const int moved = memory.places[1].cpu_experts;
  EXPECT_EQ(memory.places[1].layers, 32);
  EXPECT_THAT(moved, AllOf(testing::Gt(16), testing::Lt(32)));
  EXPECT_EQ(memory.weights_bytes, whole.weights_bytes);
  EXPECT_EQ(memory.places[0].kv_cache_bytes, 0);
  EXPECT_THAT(describe(memory),
              HasSubstr("32 layers (" + std::to_string(moved) + " with experts on the CPU)"));
  const std::string fewer = "cpu_experts=" + std::to_string(moved - 1);
  EXPECT_LT(plan(12 * kGiB, fewer).places[1].layers, 32);
  EXPECT_THAT(error_of([&] { plan(12 * kGiB, "gpu_layers=32;cpu_experts=3"); }),
              HasSubstr("leave out --cpu-experts"));

  EXPECT_EQ(plan(48 * kGiB, "cpu_experts=5").places[1].cpu_experts, 5);
  EXPECT_EQ(plan(48 * kGiB, "cpu_experts=99;gpu_layers=7").places[1].cpu_experts, 7);
  const MemoryPlan::Place tiny = plan(1536 * kMiB).places[1];
  EXPECT_THAT(tiny.layers, AllOf(testing::Gt(0), testing::Lt(32), tiny.cpu_experts));
}

TEST_F(GpuPlan, ACardWithEveryLayerTakesLargerStepsIfTheyCostLittleCache) {
  EXPECT_EQ(plan(24 * kGiB).prefill_chunk_size, 2048);
  EXPECT_EQ(plan(24 * kGiB, "mode=server").prefill_chunk_size, 2048);
  EXPECT_EQ(plan(24 * kGiB, "prefill_chunk_size=100").prefill_chunk_size, 100);
  EXPECT_EQ(plan(24 * kGiB, "gpu_layers=31").prefill_chunk_size, 512);
  const MemoryPlan tight = plan(6656 * kMiB, "mode=server");
  EXPECT_EQ(tight.places[1].layers, 32);
  EXPECT_LT(tight.prefill_chunk_size, 2048);
}

TEST_F(GpuPlan, ATightHostPushesLayersOntoTheGpuAtTheCostOfTheCache) {
  const MemoryPlan roomy = plan(4 * kGiB);
  host_bytes = roomy.places[0].weights_bytes + 256 * kMiB;
  const MemoryPlan tight = plan(4 * kGiB);
  EXPECT_GT(tight.places[1].layers, roomy.places[1].layers);
  EXPECT_LT(tight.kv_cache_tokens, roomy.kv_cache_tokens);
  host_bytes = 400 * kMiB;
  EXPECT_THAT(error_of([&] { plan(4 * kGiB); }),
              AllOf(HasSubstr("of main memory"), HasSubstr("raise --memory-limit")));
}

TEST_F(GpuPlan, SharedMemoryCountsOnce) {
  StandInCard gpu = card("Built-in", 64 * kGiB);
  gpu.info.shares_host_memory = true;
  host_bytes = 8 * kGiB;
  const MemoryPlan memory = plan(gpu, "mode=server");
  EXPECT_EQ(memory.budget_bytes, 8 * kGiB);
  EXPECT_EQ(memory.places[1].layers, 32);
  EXPECT_THAT(memory.total_bytes, AllOf(testing::Le(6 * kGiB), testing::Gt(6 * kGiB - 4 * kMiB)));
  host_bytes = 4 * kGiB;
  EXPECT_THAT(error_of([&] { plan(gpu); }), HasSubstr("of main memory"));
}

TEST_F(GpuPlan, ATiedEmbeddingIsOnBothSidesAndWindowsDivideEvenly) {
  write_config(R"("model_type": "gemma2", "sliding_window": 1024, "tie_word_embeddings": true)");
  const MemoryPlan whole = plan(24 * kGiB, "quantization=f16");
  const MemoryPlan halves = plan(24 * kGiB, "quantization=f16;gpu_layers=16");
  EXPECT_EQ(halves.weights_bytes - whole.weights_bytes, std::int64_t{128256} * 4096 * 2);
  EXPECT_EQ(halves.places[0].kv_cache_bytes, halves.places[1].kv_cache_bytes);
}

TEST_F(GpuPlan, AutoGivesTheCpuAModelThatTheGpuRefuses) {
  StandInCard gpu = card("GPU", 24 * kGiB);
  gpu.fault = StandInCard::Fault::refuses_wide_heads;
  EXPECT_EQ(plan(gpu, "device=auto").places[0].layers, 32);
  EXPECT_THAT(error_of([&] { plan(gpu); }), HasSubstr("too wide"));
}

TEST_F(GpuPlan, TheCacheStaysWithinTheLimitOnBuffers) {
  StandInCard gpu = card("GPU", 24 * kGiB);
  gpu.max_pages = 100;
  EXPECT_EQ(plan(gpu).kv_cache_tokens, 1600);
  EXPECT_THAT(error_of([&] { plan(gpu, "context_window_size=2048"); }),
              HasSubstr("larger buffers than the GPU allows"));
}

}  // namespace
}  // namespace plait::test
