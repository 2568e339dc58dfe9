// --lora against PEFT, and adapters that cannot be merged.
#include <gmock/gmock.h>

#include "../models/expected_logits.h"
#include "base/file.h"
#include "base/json.h"
#include "engine/load/served_model.h"
#include "formats/lora/adapter.h"
#include "rig.h"
#include "support/errors.h"
#include "support/files.h"

namespace plait::engine {
namespace {

using test::error_of;
using testing::HasSubstr;

EngineConfig config_with(const std::string& model, const test::Path& adapter,
                         const std::string& overrides = "") {
  EngineConfig config = test::config_for("llama", overrides);
  config.model = test::fixture(model).string();
  config.lora = adapter.string();
  return config;
}

void expect_pefts_logits(const std::string& model, const std::string& adapter) {
  const test::Path folder = test::fixture("lora/" + adapter);
  const ModelSpec spec = read_served_model(config_with(model, folder));
  ThreadPool pool(2);
  test::expect_logits(*test::make_test_backend(pool), models::record(spec.config),
                      spec.open_tensors(), folder / "expected-logits.bin");
}

TEST(Lora, AMergedAdapterGivesPeftsLogits) {
  for (const std::string adapter :
       {"llama-patterns", "phi3-stacked", "gpt2-transposed", "gpt_neox-interleaved",
        "gemma-embedding", "granite-output", "gpt_neox-output"}) {
    SCOPED_TRACE(adapter);
    expect_pefts_logits("models/" + adapter.substr(0, adapter.find('-')), adapter);
  }
}

TEST(Lora, TargetsTheModulesThatPeftDoes) {
  const Json expected = read_json_file(test::fixture("settings/lora.json"));
  for (const Json& each : expected["cases"]) {
    const formats::lora::Targets targets(formats::Config(each["settings"], "adapter_config.json"));
    auto modules = expected["modules"].get<std::vector<std::string>>();
    std::erase_if(modules, [&](const std::string& module) { return !targets.include(module); });
    EXPECT_EQ(Json(modules), each["targets"]) << each["settings"];
  }
}

TEST(Lora, MergesIntoGgufFilesOfFloats) {
  expect_pefts_logits("gguf/llama.gguf", "llama-patterns");
  expect_pefts_logits("gguf/gpt2.gguf", "gpt2-transposed");

  const ModelSpec neox = read_model_spec(test::fixture("models/gpt_neox").string(), {});
  formats::Checkpoint tensors = neox.open_tensors();
  tensors.is_gguf = true;
  const formats::lora::Adapter adapter(
      formats::ModelFiles(test::fixture("lora/gpt_neox-interleaved").string()));
  EXPECT_THAT(error_of([&] { adapter.fit(neox.program, false)(tensors); }),
              HasSubstr("GGUF rearranges"));
}

TEST(Lora, AnAdapterThatUntiesTiedTablesIsPlannedWithBoth) {
  EngineConfig config =
      config_with("models/gemma", test::fixture("lora/gemma-embedding"), "quantization=f32");
  const std::int64_t untied = plan_memory(config).weights_bytes;
  config.lora.clear();
  EXPECT_EQ(untied - plan_memory(config).weights_bytes, 384 * 32 * 4);
}

TEST(Lora, ChangesTheAnswerWhateverDrafts) {
  const auto answer = [](const EngineConfig& config) {
    Engine engine(config);
    return test::run(engine, {.prompt = test::random_prompt(9, 1),
                              .config = {.max_tokens = 12, .temperature = 0}})
        .answers[0]
        .tokens;
  };
  EngineConfig config = config_with("models/llama", test::fixture("lora/llama-patterns"));
  const std::vector<TokenId> adapted = answer(config);
  EXPECT_NE(adapted, answer(test::config_for("llama")));
  config.speculative_mode.reset();
  for (const char* drafter : {"models/llama", "heads/eagle"}) {
    config.additional_models = {test::fixture(drafter).string()};
    EXPECT_EQ(answer(config), adapted) << drafter;
  }
}

TEST(Lora, WhatCannotBeMergedIsRefusedByName) {
  const test::Path adapter = test::fixture("lora/llama-patterns");
  const auto error = [&](const std::string& model, const std::string& changes) {
    const test::TempDir folder;
    std::filesystem::copy(adapter, folder.path());
    Json settings = read_json_file(adapter / "adapter_config.json");
    settings.update(parse_json("{" + changes + "}", "the changes"));
    folder.write("adapter_config.json", settings.dump());
    return error_of([&] { read_served_model(config_with(model, folder.path())); });
  };
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"("peft_type": "IA3")", R"(peft_type is "IA3", which plait does not support)"},
      {R"("use_dora": true)", "use_dora is true, a setting"},
      {R"("lora_bias": true)", "lora_bias is true, a setting"},
      {R"("layer_replication": [[0, 2]])", "layer_replication is [[0,2]], a setting"},
      {R"("next_years_option": 1)", "next_years_option is 1, a setting"},
      {R"("init_lora_weights": "pissa")", R"(init_lora_weights is "pissa", a setting)"},
      {R"("rank_pattern": {"(": 2})", "not a regular expression"},
      {R"("target_modules": ["x_proj"], "modules_to_save": 5)", "modules_to_save is 5"},
      {R"("r": 4)", "does not have an A of [4, 48] and a B of [96, 4]"},
  };
  for (const auto& [changes, complaint] : cases) {
    EXPECT_THAT(error("models/llama", changes), HasSubstr(complaint));
  }
  EXPECT_THAT(error("models/gpt2", ""), HasSubstr("that the model has no place for"));
  EXPECT_THAT(error("mlc/llama-q3f16_1", ""), HasSubstr("is already quantized (q3f16_1)"));
  EXPECT_THAT(error_of([] {
                read_served_model(config_with("models/llama", test::fixture("models/llama")));
              }),
              HasSubstr("has no adapter_config.json"));
}

}  // namespace
}  // namespace plait::engine
