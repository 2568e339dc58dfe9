// What draft heads propose, their start-up errors and their memory plan.
#include <gmock/gmock.h>

#include "base/file.h"
#include "base/json.h"
#include "base/units.h"
#include "engine/load/drafting.h"
#include "engine/load/weights.h"
#include "engine/rig.h"
#include "scheduler/scheduler.h"
#include "support/errors.h"
#include "support/files.h"

namespace plait::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using Tokens = std::vector<TokenId>;

EngineConfig with_head(const std::string& model, const test::Path& head,
                       const std::string& overrides = "") {
  return config_for(model,
                    "additional_models=" + (fixture("heads") / head).string() + ";" + overrides);
}

// A head is a folder in heads/, or else the MTP head of a folder in models/.
Json expected_of(const test::Path& head) {
  const bool is_own = !exists(fixture("heads") / head);
  return parse_json(read_file(fixture(is_own ? "mtp" : "heads") / head / "expected.json"), "It");
}

EngineConfig drafted_by(const std::string& head, const std::string& target,
                        const std::string& overrides) {
  return head == target ? config_for(target, "speculative_mode=mtp;" + overrides)
                        : with_head(target, head, overrides);
}

// Leads a target and its head through the text that scripts/fixtures/heads.py gave PyTorch.
class Walk {
 public:
  Walk(const std::string& head, const std::string& overrides)
      : expected_(expected_of(head)),
        text_(expected_["tokens"].get<Tokens>()),
        config_(drafted_by(head, expected_["target"], overrides)),
        device_(config_),
        models_(engine::read_models(config_, engine::Purpose::run)),
        plan_(engine::make_plan(config_, models_, device_, {kGiB})),
        processor_(models_.served(), {}),
        weights_(engine::load_weights(models_.served(), device_.backend())),
        target_(device_.backend().bind(models_.served().program, weights_,
                                       plan_.capacity(models_.served()))),
        drafter_(engine::make_drafter(config_, models_, plan_, processor_, device_, weights_)),
        scheduler_(models_.served().program.cache,
                   {.step_tokens = plan_.capacity(models_.served()).step_tokens,
                    .max_sequences = plan_.memory.max_num_sequence,
                    .context_tokens = 1000,
                    .pages = plan_.capacity(models_.served()).pages,
                    .states = plan_.capacity(models_.served()).states}) {}

  // Asks for proposals after every `interval` steps. Gives the fraction that equal PyTorch's.
  double agreement(int prompt_length, int samples, int interval) {
    scheduler_.add({Tokens(text_.begin(), text_.begin() + prompt_length), samples,
                    static_cast<int>(text_.size()) - prompt_length});
    int made = 0;
    int right = 0;
    for (int count = 1; !scheduler_.idle(); ++count) {
      step();
      if (count % interval != 0) continue;
      for (const speculation::Proposal& proposal : propose()) {
        ++made;
        right +=
            proposal.tokens == expected_["proposals"][proposal.sequence->known() - 2].get<Tokens>();
      }
    }
    for (int slot = 0; slot < plan_.memory.max_num_sequence; ++slot) drafter_->forget(slot);
    return made == 0 ? 0 : 1.0 * right / made;
  }

  std::int64_t cached_tokens() const { return scheduler_.counters().cached_tokens; }

 private:
  void step() {
    const scheduler::Step& step = scheduler_.plan();
    target_->submit(step.batch);
    target_->wait();
    drafter_->observe(step.batch, *target_);
    for (const scheduler::SampleRows& sampled : step.samples)
      scheduler_.commit(sampled.sample, text_[sampled.position]);
    scheduler_.complete(0.001);
  }

  std::vector<speculation::Proposal> propose() {
    std::vector<speculation::Proposal> proposals;
    for (const scheduler::Sequence* sequence : scheduler_.running()) {
      if (!sequence->is_decoding()) continue;
      proposals.push_back(
          {sequence, &greedy_, std::min(4, drafter_->outlook(*sequence, {}).max_drafts)});
    }
    drafter_->propose(proposals);
    return proposals;
  }

  const sampling::Settings greedy_{.temperature = 0};
  Json expected_;
  Tokens text_;
  EngineConfig config_;
  engine::Device device_;
  engine::ModelSet models_;
  engine::Plan plan_;
  engine::TextProcessor processor_;
  std::shared_ptr<const backend::Weights> weights_;
  std::unique_ptr<backend::Executor> target_;
  std::unique_ptr<speculation::Drafter> drafter_;
  scheduler::Scheduler scheduler_;
};

class Proposals : public testing::TestWithParam<std::string> {};

TEST_P(Proposals, ArePyTorchsAtEveryPosition) {
  EXPECT_EQ(Walk(GetParam(), "quantization=f32").agreement(1, 1, 1), 1);
}

TEST_P(Proposals, AreTheSameForForkedSamplesThatCatchUpInSmallSteps) {
  EXPECT_EQ(Walk(GetParam(), "quantization=f32;prefill_chunk_size=5").agreement(21, 3, 7), 1);
}

TEST_P(Proposals, AreTheSameAfterAHitOnAPromptThatTheHeadNeverRead) {
  Walk walk(GetParam(), "quantization=f32");
  walk.agreement(40, 1, 1000);
  EXPECT_EQ(walk.agreement(35, 1, 1), 1);
  EXPECT_EQ(walk.cached_tokens(), 32);
  EXPECT_EQ(walk.agreement(50, 2, 1), 1);  // This time its own cache hits too.
}

TEST_P(Proposals, AreMostlyTheSameFromSixteenBitFeatures) {
  EXPECT_GT(Walk(GetParam(), "quantization=f16").agreement(1, 1, 1), 0.8);
}

INSTANTIATE_TEST_SUITE_P(Heads, Proposals,
                         testing::Values("eagle", "eagle-options", "eagle3", "eagle3-specforge",
                                         "eagle3-speculators", "medusa", "medusa-options",
                                         "qwen3_5-mtp", "qwen3_next"));

TEST(Heads, KeepUpWithATargetThatLetsGoOfPagesBehindItsWindow) {
  EXPECT_EQ(Walk("eagle-windowed", "quantization=f32").agreement(1, 1, 1), 1);
}

TEST(Heads, GoOnDraftingPastTheirOwnContext) {
  const Request request{.prompt = random_prompt(300, 1),
                        .config = {.max_tokens = 150, .temperature = 0, .ignore_eos = true}};
  Engine plain(config_for("llama"));
  Engine engine(with_head("llama", "eagle", "spec_draft_length=3"));
  EXPECT_EQ(run(engine, request).answers, run(plain, request).answers);
  EXPECT_GT(engine.stats().draft_tokens, 400);
}

// A copy of a head, with some keys of its config replaced.
std::string error_with(const std::string& head, const std::string& changes,
                       const std::string& overrides = "") {
  const TempDir folder;
  std::filesystem::copy(fixture("heads") / head, folder.path());
  Json config = parse_json(read_file(folder.path() / "config.json"), head);
  config.merge_patch(parse_json("{" + changes + "}", head));
  folder.write("config.json", config.dump());
  return error_of([&] { Engine(with_head("qwen2", folder.path(), overrides)); });
}

TEST(Heads, MadeForAnotherModelAreRefusedWithTheCure) {
  const auto blames = [](const char* what) {
    return AllOf(HasSubstr(what), HasSubstr("made for another model: serve that one"));
  };
  const auto on = [](const char* model, const char* head) {
    return error_of([&] { Engine(with_head(model, head)); });
  };
  EXPECT_THAT(on("mistral", "eagle"), blames("hidden_size is 48, but the served model's is 32"));
  EXPECT_THAT(on("mistral", "eagle3-specforge"), blames("target_hidden_size"));
  EXPECT_THAT(on("mistral", "eagle3-speculators"), blames("transformer_layer_config.hidden_size"));
  EXPECT_THAT(on("mistral", "medusa"), blames("48 by 48"));
  EXPECT_THAT(on("llama", "eagle3"), blames("has 2 layers"));
  EXPECT_THAT(error_with("eagle", R"("vocab_size": 500)"), blames("vocab_size"));
  EXPECT_THAT(error_with("eagle3", R"("eagle_aux_hidden_state_layer_ids": [2, 16, 29])"),
              blames("layer 16"));
}

TEST(Heads, WhatIsNotSupportedIsRefusedByName) {
  EXPECT_THAT(
      error_with("eagle3-speculators", R"("transformer_layer_config": {"model_type": "qwen3"})"),
      HasSubstr("transformer_layer_config.model_type"));
  EXPECT_THAT(error_with("eagle3-speculators", R"("speculators_model_type": "mlp")"),
              HasSubstr("speculators_model_type"));
  EXPECT_THAT(error_with("eagle3", R"("eagle_config": {"use_aux_hidden_state": false})"),
              HasSubstr("use_aux_hidden_state"));
  EXPECT_THAT(error_with("eagle3", R"("fc_norm": true)"), HasSubstr("lacks the tensor fc_norm.0"));
  EXPECT_THAT(error_with("eagle", "", "speculative_mode=medusa"), HasSubstr("is an EAGLE head"));
  EXPECT_THAT(error_with("medusa", "", "speculative_mode=small_draft"),
              HasSubstr("is a Medusa head"));
  EXPECT_THAT(
      error_of([] { Engine(with_head("llama", "../models/qwen2", "speculative_mode=medusa")); }),
      HasSubstr("has no Medusa heads"));
}

TEST(Heads, NamedInPlaceOfTheirModelAreExplained) {
  for (const std::string head : {"eagle", "eagle3", "eagle3-speculators", "medusa"}) {
    EXPECT_THAT(error_of([&] { plan_memory(config_for("../heads/" + head)); }),
                HasSubstr("give the head to --additional-models"));
  }
}

TEST(Heads, ArePlannedFromTheirConfigsAlone) {
  SKIP_WITHOUT(shared_data("configs/eagle3-llama-3.1-8b"));
  const auto plan_of = [](const std::string& model, const std::string& head) {
    return plan_memory({.model = shared_data("configs/" + model),
                        .quantization = Quantization::f16,
                        .memory_limit = 64 * kGiB,
                        .additional_models = {shared_data("configs/" + head)}});
  };
  constexpr std::int64_t kWidth = 4096;
  const MemoryPlan eagle = plan_of("llama-2-7b", "eagle-llama-2-chat-7b");
  // Two tables, fc, attention and the feed-forward network; then keys, values and features.
  EXPECT_NEAR(eagle.models.at(1).weights_bytes, 2 * kWidth * (2 * 32000 + 6 * kWidth + 3 * 11008),
              kMiB);
  EXPECT_EQ(eagle.models[1].kv_cache_bytes, 2 * 3 * kWidth * eagle.kv_cache_tokens);
  const MemoryPlan eagle3 = plan_of("llama-3.1-8b", "eagle3-llama-3.1-8b");
  EXPECT_EQ(eagle3.models.at(1).kv_cache_bytes, 2 * (2048 + kWidth) * eagle3.kv_cache_tokens);
  EXPECT_THAT(error_of([&] { plan_of("llama-2-7b", "eagle-llama-2-chat-13b"); }),
              HasSubstr("made for another model"));
}

}  // namespace
}  // namespace plait::test
