// A model's generation_config.json, against the tokens that transformers generates with it.
#include <gmock/gmock.h>

#include "base/error.h"
#include "base/file.h"
#include "base/json.h"
#include "engine/core.h"
#include "rig.h"
#include "stand_in_gpu.h"
#include "support/errors.h"
#include "support/files.h"

namespace plait::test {
namespace {

using testing::HasSubstr;

class ModelDefaults : public testing::Test {
 protected:
  // Copies the tiny Llama. Each object in `edits` is merged into its file, and a null deletes it.
  EngineConfig model_with(const Json& edits, const std::string& overrides = "") const {
    std::filesystem::copy(fixture("models/llama"), folder_.path(),
                          std::filesystem::copy_options::overwrite_existing |
                              std::filesystem::copy_options::recursive);
    for (const auto& edit : edits.items()) {
      Json settings = read_json_file(folder_.path() / edit.key());
      std::filesystem::remove(folder_.path() / edit.key());
      if (edit.value().is_null()) continue;
      settings.update(edit.value());
      folder_.write(edit.key(), settings.dump());
    }
    EngineConfig config = config_for("llama", "device=cpu;quantization=f32;" + overrides);
    config.model = folder_.path().string();
    return config;
  }

  EngineConfig with_settings(const std::string& members, const std::string& overrides = "") const {
    return model_with({{"generation_config.json", Json::parse("{" + members + "}")}}, overrides);
  }

  static Engine on_a_gpu(const EngineConfig& config, LogitTraffic* traffic = nullptr) {
    return engine::Core::engine_on(
        config, [=](ThreadPool& pool) { return make_stand_in_gpu(pool, {}, traffic); });
  }

  static EngineConfig drafting_for_itself(EngineConfig config) {
    config.speculative_mode.reset();
    config.additional_models = {config.model};
    config.spec_draft_length = 3;
    return config;
  }

  static std::vector<TokenId> answer(Engine engine, const GenerationConfig& request,
                                     const std::vector<TokenId>& prompt = {17, 301, 44}) {
    return run(engine, {.prompt = prompt, .config = request}).answers.at(0).tokens;
  }

  TempDir folder_;
};

TEST_F(ModelDefaults, GiveTheTokensOfTransformersWithDraftsAndDeviceTopKToo) {
  const Json cases = read_json_file(fixture("settings/generation.json"));
  const GenerationConfig greedy{.max_tokens = 24, .temperature = 0};
  LogitTraffic traffic;
  for (const auto& entry : cases.items()) {
    SCOPED_TRACE(entry.key());
    const EngineConfig config = model_with(entry.value()["edits"]);
    const auto prompt = entry.value()["prompt"].get<std::vector<TokenId>>();
    const auto expected = entry.value()["tokens"].get<std::vector<TokenId>>();
    EXPECT_EQ(answer(Engine(config), greedy, prompt), expected);
    EXPECT_EQ(answer(on_a_gpu(drafting_for_itself(config), &traffic), greedy, prompt), expected);
  }
  EXPECT_GT(traffic.top_k_lists, 100);
}

TEST_F(ModelDefaults, LeaveSampledTokensIndependentOfDraftsAndDevices) {
  const GenerationConfig seeded{.max_tokens = 16, .seed = 3};
  const auto plain = answer(Engine(with_settings("")), seeded);
  for (const char* settings : {R"("typical_p": 0.3, "top_p": 0.9)",
                               R"("no_repeat_ngram_size": 1, "top_k": 5, "min_new_tokens": 9)",
                               R"("repetition_penalty": 9, "penalty_last_n": 4, "top_k": 3)"}) {
    const EngineConfig config = with_settings(settings);
    const auto expected = answer(Engine(config), seeded);
    EXPECT_NE(expected, plain) << settings;
    EXPECT_EQ(answer(on_a_gpu(drafting_for_itself(config)), seeded), expected) << settings;
  }
}

TEST_F(ModelDefaults, BansYieldToAConstraintThatLeavesNothingElse) {
  Engine engine(with_settings(R"("no_repeat_ngram_size": 1, "min_new_tokens": 50)"));
  const Constraint constraint{Constraint::Kind::regex, "Q{6}"};
  const Result result = run(engine, {.prompt = {17}, .config = {.constraint = constraint}});
  EXPECT_EQ(result.answers.at(0).text, "QQQQQQ");
}

TEST_F(ModelDefaults, PenaltiesApplyUnlessTheRequestHasItsOwn) {
  const GenerationConfig silent{.max_tokens = 16, .temperature = 0};
  GenerationConfig stated = silent;
  stated.presence_penalty = -2;
  stated.frequency_penalty = -1.5;
  GenerationConfig zero = silent;
  zero.presence_penalty_is_set = zero.frequency_penalty_is_set = true;
  const auto plain = answer(Engine(with_settings("")), silent);
  const auto penalized = answer(Engine(with_settings("")), stated);
  ASSERT_NE(plain, penalized);

  const EngineConfig config = with_settings(R"("presence_penalty": -2, "frequency_penalty": -1.5)");
  EXPECT_EQ(answer(Engine(config), silent), penalized);
  EXPECT_EQ(answer(Engine(config), zero), plain);
}

TEST_F(ModelDefaults, ThatCannotBeFollowedAreRefusedAndTheOptionCuresThat) {
  const GenerationConfig greedy{.max_tokens = 8, .temperature = 0};
  const auto plain = answer(Engine(with_settings("")), greedy);
  for (const std::string setting :
       {R"("num_beams": 4)", R"("forced_eos_token_id": 2)", R"("guidance_scale": 1.5)",
        R"("exponential_decay_length_penalty": [5, 1.5])", R"("next_years_sampler": true)"}) {
    EXPECT_THAT(error_of([&] { Engine{with_settings(setting)}; }),
                testing::AllOf(HasSubstr(setting.substr(1, setting.find(':') - 2)),
                               HasSubstr("--generation-config none")));
  }
  const Json old = {{"generation_config.json", nullptr}, {"config.json", {{"num_beams", 4}}}};
  EXPECT_THAT(error_of([&] { Engine{model_with(old)}; }), HasSubstr("config.json: num_beams is 4"));

  // The model's end ids hold in any case.
  const std::string beams = fmt::format(R"("num_beams": 4, "eos_token_id": {})", plain[1]);
  EXPECT_THAT(answer(Engine(with_settings(beams, "generation_config=none")), greedy),
              testing::ElementsAre(plain[0], plain[1]));
  const auto own =
      folder_.write("own.json", fmt::format(R"({{"suppress_tokens": [{}]}})", plain[0]));
  EXPECT_NE(answer(Engine(with_settings(beams, "generation_config=" + own.string())), greedy)[0],
            plain[0]);
  EXPECT_THAT(error_of([&] { Engine{with_settings("", "generation_config=vllm")}; }),
              HasSubstr("takes auto, none"));
}

}  // namespace
}  // namespace plait::test
