#include "plait/runtime.h"

#include <gmock/gmock.h>

#include <random>
#include <thread>

#include "../rig.h"
#include "engine/core.h"
#include "engine/runtime/runtime.h"

namespace plait::test {
namespace {

const Request kShortRequest{.prompt = {5, 6, 7}, .config = {.max_tokens = 3, .seed = 1}};

// Only one of the models fits at a time.
RuntimeConfig taking_turns(const std::vector<std::string>& names) {
  RuntimeConfig config{.options =
                           config_for("llama", "max_total_sequence_length=200000;threads=2")};
  config.options.device = "cpu";
  std::int64_t limit = 0;
  for (const std::string& name : names) {
    config.options.model = config_for(name).model;
    config.models.push_back({config.options.model, name});
    limit = std::max(limit, plan_memory(config.options).total_bytes);
  }
  config.options.memory_limit = limit;
  return config;
}

TEST(Runtime, LendsOutOneEngineAtATimeWhichAnswersAsItWouldAlone) {
  const RuntimeConfig config = taking_turns({"llama", "qwen3"});
  std::shared_ptr<Engine> engine;
  {
    Runtime runtime(config);
    EXPECT_THAT(runtime.loaded_models(), testing::ElementsAre("llama"));
    EXPECT_THROW(runtime.acquire("gpt2"), RequestError);
    engine = runtime.acquire("qwen3");
    EXPECT_THAT(runtime.loaded_models(), testing::ElementsAre("qwen3"));
  }
  Engine alone(config.options);
  EXPECT_EQ(run(*engine, kShortRequest).answers, run(alone, kShortRequest).answers);
}

// This has the threads that the simulation leaves out.
TEST(Runtime, SurvivesLeasesThatAreDroppedAtAnyMoment) {
  const std::vector<std::string> names = {"llama", "qwen3"};
  engine::Runtime runtime(taking_turns(names));
  const auto visit = [&](unsigned seed) {
    std::mt19937 random(seed);
    for (int round = 0; round < 12; ++round) {
      const std::string& name = names[random() % names.size()];
      const auto lease = runtime.request(name, {});
      if (random() % 4 == 0) runtime.unload(name);
      std::this_thread::sleep_for(std::chrono::microseconds(random() % 3000));
      if (random() % 3 != 0) continue;
      lease->wait();
      EXPECT_THAT(lease->engine().memory_plan().models[0].name, testing::EndsWith(name));
      EXPECT_EQ(std::ranges::count(runtime.statuses(), true, &engine::ModelStatus::is_loaded), 1);
    }
  };
  {
    const Thread first([&] { visit(1); });
    const Thread second([&] { visit(2); });
    visit(3);
  }
  for (const auto& model : runtime.statuses()) EXPECT_EQ(model.stats.requests_waiting, 0);
}

TEST(Engines, ShareADevice) {
  const Engine first(config_for("llama"));
  const Engine second(config_for("qwen3"));
  EXPECT_EQ(&engine::Core::of(first).device(), &engine::Core::of(second).device());
}

// A cache that was never touched takes no memory, so free memory alone would not show it.
TEST(Engines, ArePlannedInWhatTheOthersLeave) {
  const EngineConfig config{.device = "cpu", .threads = 1};
  const auto device = engine::shared_device(config);
  const std::int64_t all = engine::unclaimed_budget(config, *device).bytes;
  {
    engine::MemoryClaim claim;
    claim.make(*device, [&] {
      return MemoryPlan{.places = {{.device = "cpu", .total_bytes = all / 4 * 3}}};
    });
    EXPECT_LT(engine::unclaimed_budget(config, *device).bytes, all / 2);
  }
  EXPECT_GT(engine::unclaimed_budget(config, *device).bytes, all / 2);
}

}  // namespace
}  // namespace plait::test
