// Adapters that requests choose, against PEFT and against each request alone.
#include <gmock/gmock.h>

#include <cmath>

#include "../models/expected_logits.h"
#include "base/file.h"
#include "base/json.h"
#include "rig.h"
#include "support/errors.h"
#include "support/files.h"

namespace plait::test {
namespace {

using testing::HasSubstr;

EngineConfig with_modules(const std::string& model, const std::vector<std::string>& adapters,
                          const std::string& overrides = "") {
  EngineConfig config = config_for("llama", overrides);
  config.model = fixture(model).string();
  for (const std::string& name : adapters) {
    config.lora_modules.push_back({name, fixture("lora/" + name).string()});
  }
  return config;
}

EngineConfig llama_with_modules(const std::string& overrides = "") {
  return with_modules("models/llama", {"llama-linear", "llama-attention"}, overrides);
}

// Compares the likeliest tokens' logprobs, less that of the best, with PEFT's logits.
void expect_pefts_logprobs(Engine& engine, const std::string& adapter, float tolerance = 2e-4F) {
  const ExpectedLogits expected(fixture("lora/" + adapter) / "expected-logits.bin");
  Result result =
      run(engine,
          {.prompt = expected.tokens,
           .config = {.max_tokens = 1, .logprobs = 20, .prompt_logprobs = 20, .adapter = adapter}});
  result.prompt_logprobs.push_back(result.answers.at(0).logprobs.at(0));
  for (size_t row = 0; row < expected.rows.size(); ++row) {
    const std::vector<float>& logits = expected.rows[row];
    const std::vector<TokenLogprob>& top = result.prompt_logprobs.at(expected.positions[row]).top;
    for (const TokenLogprob& each : top) {
      ASSERT_NEAR(each.logprob - top[0].logprob, logits[each.token] - logits[top[0].token],
                  tolerance * std::ranges::max(logits))
          << adapter << " at " << expected.positions[row];
    }
  }
}

TEST(LoraModules, EachGivesPeftsLogprobs) {
  const std::vector<std::pair<std::string, std::vector<std::string>>> cases = {
      {"models/llama", {"llama-linear", "llama-attention"}},
      {"models/gpt2", {"gpt2-transposed"}},
      {"models/gpt_neox", {"gpt_neox-interleaved", "gpt_neox-output"}},
      {"models/gemma", {"gemma-embedding"}},
      {"models/granite", {"granite-output"}},
      {"models/phi3", {"phi3-stacked"}},
      {"models/qwen3_5", {"qwen3_5-linear"}},
      {"gguf/llama.gguf", {"llama-linear"}},
      {"gguf/gpt2.gguf", {"gpt2-transposed"}}};
  for (const auto& [model, adapters] : cases) {
    Engine engine(with_modules(model, adapters, "quantization=f32"));
    for (const std::string& adapter : adapters) expect_pefts_logprobs(engine, adapter);
  }
}

TEST(LoraModules, StayNearPeftAtFewerBits) {
  for (const auto& [bits, tolerance] : {std::pair{"f16", 0.01F}, {"q8", 0.1F}}) {
    Engine engine(llama_with_modules(std::string("quantization=") + bits));
    expect_pefts_logprobs(engine, "llama-linear", tolerance);
  }
}

// They share a prompt, which each adapter must compute for itself.
std::vector<Request> requests_for_each_adapter() {
  std::vector<Request> requests;
  for (int index = 0; index < 6; ++index) {
    requests.push_back({.prompt = random_prompt(20 + 9 * (index / 3), 1),
                        .config = {.n = 1 + index % 2, .max_tokens = 36, .seed = index / 3}});
    GenerationConfig& config = requests.back().config;
    config.ignore_eos = true;
    config.logprobs = 2;
    config.adapter = std::array{"", "llama-linear", "llama-attention"}[index % 3];
  }
  return requests;
}

TEST(LoraModules, EachRequestGetsTheBitsThatItWouldAlone) {
  std::vector<Result> expected;
  for (const Request& request : requests_for_each_adapter()) {
    const std::string& adapter = request.config.adapter;
    const std::vector<std::string> its_own(adapter.empty() ? 0 : 1, adapter);
    Engine alone(with_modules("models/llama", its_own, "quantization=q8"));
    expected.push_back(run(alone, request));
  }
  EXPECT_NE(expected[0].answers[0], expected[1].answers[0]);
  EXPECT_NE(expected[0].answers[0], expected[2].answers[0]);

  const auto drafter = [](const char* name) {
    return "spec_draft_length=3;additional_models=" + fixture(name).string();
  };
  for (const std::string& overrides :
       {std::string("threads=3"),
        std::string("max_total_sequence_length=128;prefill_chunk_size=13"), drafter("models/llama"),
        drafter("heads/eagle")}) {
    Engine engine(llama_with_modules("quantization=q8;" + overrides));
    const std::vector<Result> results = run_together(engine, requests_for_each_adapter());
    for (size_t index = 0; index < results.size(); ++index) {
      EXPECT_EQ(results[index].answers, expected[index].answers) << overrides << ": " << index;
    }
    const EngineStats stats = engine.stats();
    EXPECT_EQ(stats.preemptions > 0, overrides.starts_with("max_total"));
    if (overrides == drafter("models/llama")) {
      EXPECT_EQ(stats.draft_tokens_accepted, stats.draft_tokens);  // It drafts with the adapter.
    }
  }
}

TEST(LoraModules, ArePlannedWithoutTheModelsWeightsTwice) {
  const std::int64_t plain = plan_memory(config_for("llama", "quantization=f32")).weights_bytes;
  const MemoryPlan plan = plan_memory(llama_with_modules("quantization=f32"));
  std::int64_t files = 0;
  for (const LoraModule& module : llama_with_modules().lora_modules) {
    files += std::filesystem::file_size(Path(module.path) / "adapter_model.safetensors");
  }
  EXPECT_GT(plan.weights_bytes - plain, files / 2);
  EXPECT_LT(plan.weights_bytes - plain, 2 * files);
  EXPECT_THAT(describe(plan), HasSubstr("with 2 adapters"));
}

TEST(LoraModules, AnAdaptersOwnChatTemplateAppliesToItAlone) {
  const TempDir folder;
  std::filesystem::copy(fixture("lora/llama-attention"), folder.path());
  folder.write("chat_template.jinja", "{% for m in messages %}[{{ m.content }}]{% endfor %}");
  EngineConfig config = config_for("llama");
  config.lora_modules = {{"own", folder.path().string()}};
  const Engine engine(config);
  const Conversation conversation{.messages = {{.role = "user", .content = "Hi"}}};
  EXPECT_EQ(engine.detokenize(engine.chat_request(conversation, "own").prompt), "[Hi]");
  EXPECT_EQ(engine.chat_prompt(conversation),
            Engine(config_for("llama")).chat_prompt(conversation));
}

TEST(LoraModules, WhatCannotShareTheWeightsIsRefusedByName) {
  const auto error = [](const EngineConfig& config) { return error_of([&] { Engine{config}; }); };
  EXPECT_THAT(error(with_modules("models/llama", {"llama-patterns"})),
              HasSubstr("whole, through modules_to_save or bias"));
  EXPECT_THAT(error(with_modules("models/gpt2", {"llama-linear"})), HasSubstr("no place for"));
  EXPECT_THAT(error(with_modules("models/llama", {"llama-linear", "llama-linear"})),
              HasSubstr("Two models are named llama-linear"));

  const auto with_last_floats = [&](const char* model, const std::string& adapter, size_t skipped,
                                    std::string_view bits) {
    const TempDir folder;
    std::filesystem::copy(fixture("lora/" + adapter), folder.path());
    std::string bytes = read_file(folder.path() / "adapter_model.safetensors");
    bytes.replace(bytes.size() - 4 * skipped - 4, 4, bits);
    folder.write("adapter_model.safetensors", bytes);
    EngineConfig config = config_for(model);
    config.lora_modules = {{"changed", folder.path().string()}};
    return error(config);
  };
  EXPECT_THAT(with_last_floats("llama", "llama-linear", 0, "\xFF\xFF\xFF\x7F"),
              HasSubstr("is NaN"));
  EXPECT_THAT(with_last_floats("granite", "granite-output", 5000, "AAAB"),
              HasSubstr("differs from the model's"));

  Engine engine(llama_with_modules());
  EXPECT_THAT(
      error_of([&] { engine.add_request({.prompt = {5}, .config = {.adapter = "other"}}); }),
      HasSubstr("--lora-modules has: llama-linear, llama-attention."));
}

}  // namespace
}  // namespace plait::test
