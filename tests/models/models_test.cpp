// The families against transformers, and what each key of config.json does to the program.
#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "backend/reference/reference_backend.h"
#include "base/file.h"
#include "expected_logits.h"
#include "formats/model_settings.h"
#include "formats/weights.h"
#include "program/compile.h"
#include "program/split_layers.h"
#include "support/errors.h"
#include "support/families.h"
#include "support/files.h"

namespace plait::models {
namespace {

using test::error_of;
using testing::ElementsAre;
using testing::HasSubstr;

Model record_folder(const test::Path& folder) {
  const formats::ModelFiles files(folder.string());
  const formats::Config config = formats::read_model_config(files);
  Model model = record(config);
  formats::refuse_unknown_settings(files, config);
  return model;
}

// A family's folder under tests/fixtures/models, or FAMILY/VARIANT for another config of it.
class Logits : public testing::TestWithParam<std::string> {
 protected:
  static void expect_as_in_transformers(backend::Backend& backend, size_t max_tokens) {
    const std::string family = GetParam().substr(0, GetParam().find('/'));
    const auto weights = test::fixture("models/" + family);
    const auto folder =
        family == GetParam() ? weights : test::fixture("models/variants/" + GetParam());
    test::expect_logits(backend, record_folder(folder), formats::ModelFiles(weights.string()),
                        folder / "expected-logits.bin", max_tokens);
  }
};

TEST_P(Logits, MatchTransformersOnTheReferenceBackEnd) {
  expect_as_in_transformers(*backend::make_reference_backend(), 40);
}

TEST_P(Logits, MatchTransformersOnTheDevice) {
  ThreadPool pool(1);
  expect_as_in_transformers(*test::make_test_backend(pool), test::kFewTokens);
}

TEST_P(Logits, MatchTransformersOnTheDeviceAtLongPositionsToo) {
  ThreadPool pool(1);
  expect_as_in_transformers(*test::make_test_backend(pool), SIZE_MAX);
}

std::vector<std::string> families_and_variants() {
  std::vector<std::string> names = test::every_family();
  for (const std::string& family : test::fixtures_in("models/variants")) {
    for (const std::string& variant : test::fixtures_in("models/variants/" + family)) {
      names.push_back((test::Path(family) / variant).generic_string());
    }
  }
  std::erase(names, "llama/own-lm-head");  // Only the engine unties it.
  return names;
}

INSTANTIATE_TEST_SUITE_P(Fixtures, Logits, testing::ValuesIn(families_and_variants()),
                         test::named_by_fixture);

TEST(LongRope, HasTheShortFactorsUpToTheOriginalContext) {
  const program::Rope both = record_folder(test::fixture("models/phi3")).program.ropes.at(0);
  const program::Rope short_only =
      record_folder(test::fixture("models/variants/phi3/short")).program.ropes.at(0);
  EXPECT_EQ(both.original_context, 1024);
  EXPECT_EQ(both.frequencies, short_only.frequencies);
  EXPECT_EQ(short_only.original_context, 0);
  EXPECT_EQ(record_folder(test::fixture("mlc/phi3-q4f16_1")).program.ropes.at(0).original_context,
            64);
}

Model record_json(const std::string& json) {
  const test::TempDir folder;
  folder.write("config.json", json);
  return record_folder(folder.path());
}

// Of two keys with one name, the later wins.
std::string config(const std::string& family, const std::string& changes) {
  return R"({"vocab_size": 100, "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 3,
             "num_attention_heads": 4, "num_key_value_heads": 4, "max_position_embeddings": 1000,
             "model_type": ")" +
         family + "\", " + changes + "}";
}

std::vector<program::Attention> attentions(const Model& model) {
  std::vector<program::Attention> found;
  for (const program::Op& op : model.program.body.ops) {
    if (const auto* attention = std::get_if<program::Attention>(&op)) found.push_back(*attention);
  }
  return found;
}

std::vector<int> windows(const std::string& family, const std::string& changes) {
  std::vector<int> found;
  for (const auto& op : attentions(record_json(config(family, changes)))) {
    found.push_back(op.shape.window.size);
  }
  return found;
}

TEST(Config, WindowsApplyOnlyWhereSwitchedOn) {
  const std::string all_full =
      R"("layer_types": ["full_attention", "full_attention", "full_attention"])";
  EXPECT_THAT(windows("mistral", R"("sliding_window": 8)"), ElementsAre(8, 8, 8));
  EXPECT_THAT(windows("mistral", R"("use_cache": true)"), ElementsAre(4096, 4096, 4096));
  EXPECT_THAT(windows("mistral", R"("sliding_window": null)"), ElementsAre(0, 0, 0));
  EXPECT_THAT(windows("mistral", R"("sliding_window": 8, "use_sliding_window": false)"),
              ElementsAre(8, 8, 8));
  EXPECT_THAT(windows("mistral", R"("sliding_window": -1, )" + all_full), ElementsAre(0, 0, 0));
  EXPECT_THAT(windows("qwen2", R"("sliding_window": 8, "max_window_layers": 0)"),
              ElementsAre(0, 0, 0));
  const std::string on =
      R"("use_sliding_window": true, "sliding_window": 8, "max_window_layers": 2)";
  EXPECT_THAT(windows("qwen2", on), ElementsAre(0, 0, 8));
  EXPECT_THAT(windows("qwen2", on + ", " + all_full), ElementsAre(0, 0, 0));
  EXPECT_THAT(windows("phi3", R"("use_cache": true)"), ElementsAre(0, 0, 0));
  EXPECT_THAT(windows("smollm3", R"("use_sliding_window": true, "no_rope_layer_interval": 1)"),
              ElementsAre(0, 0, 0));
  EXPECT_THAT(windows("gemma2", R"("use_cache": true)"), ElementsAre(4096, 0, 4096));
  EXPECT_THAT(windows("gemma3_text", R"("num_hidden_layers": 7, "sliding_window": 8)"),
              ElementsAre(8, 8, 8, 8, 8, 0, 8));
}

TEST(Config, GeluIsExactExceptInGemmasOldSpelling) {
  using program::Activation;
  const auto activation = [](const std::string& family, const std::string& changes) {
    const Model model = record_json(config(family, changes));
    for (const program::Op& op : model.program.body.ops) {
      if (const auto* found = std::get_if<program::Activate>(&op)) return found->activation;
    }
    return Activation::none;
  };
  EXPECT_EQ(activation("gpt_neox", R"("hidden_act": "gelu")"), Activation::gelu_erf);
  EXPECT_EQ(activation("gemma", R"("hidden_act": "gelu")"), Activation::gelu_tanh);
  EXPECT_EQ(activation("gemma", R"("hidden_act": "silu")"), Activation::silu);
  EXPECT_EQ(activation("gemma2", R"("hidden_activation": "gelu")"), Activation::gelu_erf);
}

TEST(Config, FieldsAreReadFromTextConfigFirst) {
  const Model model = record_json(
      R"({"model_type": "llava", "hidden_size": 7, "tie_word_embeddings": false, "text_config": )" +
      config("llama", R"("tie_word_embeddings": true, "head_dim": 24)") + "}");
  EXPECT_EQ(model.hparams.family, "llama");
  EXPECT_EQ(model.hparams.hidden_size, 64);
  EXPECT_EQ(attentions(model)[0].shape.head_size, 24);
  EXPECT_EQ(std::ranges::count(model.program.weights, program::Weight::Role::vocabulary,
                               &program::Weight::role),
            1);
}

std::string multimodal(const std::string& outer, const std::string& inner) {
  return "{" + outer + R"(, "text_config": )" + config("llama", inner) + "}";
}

// transformers' GenerationConfig.from_model_config() looks at the outer object first.
TEST(Config, OuterEndTokensOverrideThoseOfTextConfig) {
  const test::TempDir folder;
  const auto end_ids = [&](const std::string& outer) {
    folder.write("config.json", multimodal(outer, R"("eos_token_id": 0)"));
    return formats::read_model_config(formats::ModelFiles(folder.path().string()))
        .integers("eos_token_id", {0, 9});
  };
  EXPECT_THAT(end_ids(R"("eos_token_id": [0, 1])"), ElementsAre(0, 1));
  EXPECT_THAT(end_ids(R"("eos_token_id": null)"), ElementsAre(0));
}

TEST(Config, BothLevelsOfAMultimodalConfigAreAccountedFor) {
  const auto refusal = [](const std::string& outer, const std::string& inner) {
    return error_of([&] { record_json(multimodal(outer, inner)); });
  };
  const std::string plain = R"("use_cache": true)";
  EXPECT_THAT(refusal(R"("x": 1)", plain), HasSubstr("config.json: x is 1,"));
  EXPECT_THAT(refusal(plain, R"("x": 1)"), HasSubstr("config.json: text_config.x is 1,"));
  EXPECT_THAT(refusal(R"("is_causal": false)", plain), HasSubstr("is_causal is false"));
  EXPECT_THAT(refusal(R"("model_type": "paligemma")", plain), HasSubstr("attends both ways"));
}

TEST(Config, WhatToolsLeaveBehindChangesNothing) {
  const std::string strays = R"(
      "_name_or_path": "a/b", "_attn_implementation_autoset": true, "unsloth_version": "2025.1",
      "unsloth_fixed": true, "transformers.js_config": {"kv_cache_dtype": {"q4f16": "float16"}},
      "is_llama_config": true, "use_mrope": false, "pruned_heads": {}, "torchscript": false,
      "auto_map": {"AutoConfig": "a.B"}, "id2label": {"0": "LABEL_0"}, "top_k": 50, "num_beams": 1,
      "tie_encoder_decoder": false, "is_causal": true, "sliding_window": 4, "pad_token_id": 0,
      "neftune_noise_alpha": 0.0, "perceiver_config": {"depth": 6}, "pixel_shuffle_factor": 4,
      "scale_factor": 4, "use_qk_norm": true, "eos_token": "</s>", "multiple_of": 256,
      "rope_scaling": {"rope_type": "default", "max_position_embeddings": 131072})";
  const Model model = record_json(config("llama", strays));
  EXPECT_EQ(model.program.ropes,
            record_json(config("llama", R"("use_cache": true)")).program.ropes);
  EXPECT_THAT(windows("llama", strays), ElementsAre(0, 0, 0));
}

TEST(Config, EveryFamilyLoadsWithAllTheKeysThatTransformersSaves) {
  const std::vector<std::string> types = test::fixtures_in("saved_configs", ".json");
  ASSERT_GE(types.size(), 20);
  for (const std::string& type : types) {
    const std::string json = read_file(test::fixture("saved_configs/" + type + ".json"));
    EXPECT_EQ(error_of([&] { record_json(json); }), "(nothing was thrown)") << type;
  }
}

TEST(Config, MropeDealsPairsInChunksOrByTurns) {
  const auto axes = [](const char* type, const std::string& section) {
    return record_json(config(type, R"("head_dim": 12, )" + section)).program.ropes.at(0).axes;
  };
  for (const char* section :
       {R"("rope_scaling": {"type": "mrope", "mrope_section": [3, 2, 1]})",
        R"("rope_scaling": {"type": "mrope", "rope_type": "default", "mrope_section": [3, 2, 1]})",
        R"("rope_scaling": {"type": "yarn", "factor": 4, "mrope_section": [3, 2, 1]})",
        R"("rope_parameters": {"mrope_interleaved": true, "mrope_section": [3, 2, 1, 0]})"}) {
    EXPECT_THAT(axes("qwen2_5_vl", section), ElementsAre(0, 0, 0, 1, 1, 2)) << section;
    EXPECT_THAT(axes("qwen3_vl", section), ElementsAre(0, 1, 2, 0, 1, 0)) << section;
  }
  EXPECT_THAT(axes("qwen3_vl", R"("rope_theta": 500)"), ElementsAre(0, 1, 2, 0, 1, 2));
  EXPECT_THAT(error_of([&] { axes("qwen2_vl", R"("rope_theta": 500)"); }),
              testing::HasSubstr("mrope_section adds up to 64, but 6 pairs"));
}

TEST(Config, EverySpellingOfRopeMeansTheSame) {
  const auto ropes = [](const std::string& changes) {
    return record_json(config("mistral", R"("layer_types": ["full_attention", "sliding_attention",
                                            "full_attention"], )" +
                                             changes))
        .program.ropes;
  };
  const std::string scaled = R"({"rope_type": "linear", "factor": 2, "rope_theta": 500})";
  const auto old_style =
      ropes(R"("rope_theta": 500, "rope_scaling": {"type": "linear", "factor": 2})");
  ASSERT_EQ(old_style.size(), 1);
  EXPECT_EQ(ropes(R"("rope_scaling": null, "rope_parameters": )" + scaled), old_style);
  EXPECT_EQ(ropes(R"("rope_parameters": {"full_attention": )" + scaled +
                  R"(, "sliding_attention": {"rope_theta": 70}})"),
            (std::vector{old_style[0], ropes(R"("rope_theta": 70)")[0]}));
}

TEST(Config, YarnLengthensAContextThatWasLeftAsTrained) {
  const auto context = [](const std::string& scaling) {
    return record_json(config("qwen2", R"("rope_scaling": {"factor": 4, )" + scaling + "}"))
        .hparams.max_context;
  };
  EXPECT_EQ(context(R"("type": "yarn", "original_max_position_embeddings": 1000)"), 4000);
  EXPECT_EQ(context(R"("type": "yarn", "original_max_position_embeddings": 500)"), 1000);
  EXPECT_EQ(context(R"("type": "dynamic")"), 1000);
}

TEST(Config, TheContextEndsWhereAMissingMechanismWouldBegin) {
  const std::vector<std::array<const char*, 2>> cases = {
      {"deepseek_v32", R"("index_topk": 96)"},
      {"glm_moe_dsa", R"("index_topk": 96)"},
      {"minimax_m3_vl", R"("sparse_attention_config": {"sparse_attention_freq": [0, 0, 1],
                           "sparse_block_size": 32, "sparse_topk_blocks": 3})"},
      {"qwen4", R"("indexer_budget": 96)"},
      {"qwen", R"("seq_length": 96)"},
  };
  for (const auto& [family, changes] : cases) {
    EXPECT_EQ(record_json(config(family, changes)).hparams.max_context, 96) << family;
  }
  EXPECT_EQ(record_json(config("minimax_m3_vl", R"("index_topk_blocks": 1)")).hparams.max_context,
            1000);
}

TEST(Config, BaichuansVersionsAreKnownByTheirSizes) {
  const auto normalizes = [](const Model& model) {
    return std::holds_alternative<program::Affine>(model.program.body.ops.back());
  };
  const Model first_7b = record_json(config("baichuan", R"("vocab_size": 64000)"));
  EXPECT_FALSE(normalizes(first_7b) || attentions(first_7b)[0].bias);
  const Model second_13b = record_json(config("baichuan", R"(
      "vocab_size": 125696, "hidden_size": 5120, "num_attention_heads": 40)"));
  EXPECT_TRUE(normalizes(second_13b) && attentions(second_13b)[0].bias);
}

TEST(Config, WhatCannotRunIsRefusedByName) {
  const std::vector<std::array<const char*, 3>> cases = {
      {"t5", R"("x": 1)", R"(model_type is "t5", which plait does not support. It supports)"},
      {"llama", R"("architectures": ["LlamaForSequenceClassification"])", "SequenceClassification"},
      {"deepseek_v3", R"("first_k_dense_replace": 1, "n_group": 7)",
       "n_group is 7, but must divide 256"},
      {"deepseek_v3", R"("first_k_dense_replace": 1, "n_routed_experts": 16, "topk_group": 3)",
       "topk_group is 3, which leaves 6 experts to choose 8 from"},
      {"deepseek_v3", R"("first_k_dense_replace": 1, "scoring_func": "softmax")",
       R"(scoring_func is "softmax", which)"},
      {"llama", R"("hidden_act": "mish")", R"(hidden_act is "mish", which)"},
      {"llama", R"("rope_scaling": {"type": "mrope"})", R"(rope_scaling.type is "mrope")"},
      {"llama", R"("rope_scaling": {"factor": 2})", "rope_scaling.rope_type is missing"},
      {"llama", R"("rope_scaling": {"rope_type": "linear"})", "rope_scaling.factor is missing"},
      {"llama", R"("rope_parameters": {"rope_type": "linear", "partial_rotary_factor": 0.5})",
       "partial_rotary_factor is 0.5"},
      {"llama", R"("is_causal": false)", "is_causal is false"},
      {"llama", R"("attention_chunk_size": 8)", "attention_chunk_size is 8, a setting that"},
      {"llama", R"("per_layer_config": {"0": {"head_dim": 8}})", "per_layer_config is"},
      {"llama", R"("use_bidirectional_attention": true)", "use_bidirectional_attention is true"},
      {"llama", R"("a": 1, "b": "c")", R"(set PLAIT_IGNORE to "a,b")"},
      {"llama", R"("rope_parameters": {"llama_4_scaling_beta": 0.1})",
       "rope_parameters.llama_4_scaling_beta is 0.1"},
      {"llama", R"("quantization_config": {"quant_method": "awq", "hadamard": 1})",
       "quantization_config.hadamard is 1"},
      {"gpt_neox", R"("head_dim": 8)", "head_dim is 8"},
      {"llama", R"("rope_theta": 0)", "rope_theta is 0, but"},
      {"llama", R"("head_dim": 7)", "even"},
      {"llama", R"("num_attention_heads": 5, "num_key_value_heads": 5)",
       "must divide the hidden size, 64"},
      {"llama", R"("num_key_value_heads": 3)", "must divide num_attention_heads, 4"},
      {"llama", R"("num_hidden_layers": 1000000000000)", "from 1 to 512"},
      {"llama", R"("vocab_size": -1)", "vocab_size is -1"},
      {"llama", R"("hidden_size": null)", "hidden_size is missing"},
      {"llama", R"("quantization_config": {"quant_method": "hqq"})",
       R"(quant_method is "hqq", which)"},
      {"mistral", R"("sliding_window": 0)", "sliding_window is 0"},
      {"mistral", R"("layer_types": ["full_attention"])", "lists 1 layers"},
      {"mistral", R"("layer_types": ["a", "b", "c"])", "It supports full_attention and"},
      {"gpt2", R"("add_cross_attention": true)", "add_cross_attention is true"},
      {"gemma2", R"("use_bidirectional_attention": true)", "use_bidirectional_attention is true"},
      {"gemma2", R"("final_logit_softcapping": 0)", "final_logit_softcapping is 0"},
      {"gemma3_text", R"("rope_parameters": {"rope_theta": 9})", "needs a section for"},
      {"gemma3_text", R"("sliding_window": null)", "sliding_window is null"},
      {"gemma3_text", R"("sliding_window_pattern": 0)", "sliding_window_pattern is 0"},
      {"gemma3_text", R"("rope_scaling": {"factor": 2}, "rope_parameters": {"rope_theta": 9})",
       "Keep only one"},
      {"gpt_neox", R"("rotary_pct": 0.2)", "rotary_pct comes to 3 of 16 dimensions"},
      {"mixtral", R"("num_experts_per_tok": 9)", "must be a whole number from 1 to 8"},
      {"qwen3_moe", R"("num_experts": 16, "num_local_experts": 8)", "but num_experts is 16"},
      {"granite", R"("logits_scaling": 0)", "logits_scaling is 0"},
      {"phi3", R"("rope_scaling": {"type": "su", "short_factor": [1, 2]})",
       "short_factor lists 2 numbers, but 8 pairs"},
      {"phi3", R"("rope_scaling": {"type": "su", "short_factor": [0]})", "short_factor is 0"},
      {"phi3", R"("rope_scaling": {"type": "su", "long_mscale": 1.2})", "long_mscale is 1.2"},
      {"nemotron_h", R"("hybrid_override_pattern": "M?")", "It supports M, *, - and E"},
      {"nemotron_h", R"("layers_block_type": ["mlp"])", "has no layer that mixes tokens"},
      {"nemotron_h", R"("n_groups": 3)", "must divide Mamba's 128 heads"},
      {"nemotron_h", R"("time_step_limit": [Infinity, 1])", "a lower limit and then an upper"},
      {"granitemoehybrid", R"("mamba_n_heads": 3)", "must divide 128 columns"},
      {"kimi_linear", R"("linear_attn_config": {"kda_layers": [1, 3]})", "lacks layer 2"},
      {"kimi_linear", R"("linear_attn_config": {"gate_lower_bound": -5})",
       "gate_lower_bound is -5"},
      {"rwkv6", R"("head_size": 48)", "must divide hidden_size, 64"},
      {"qwen3_5", R"("layer_types": ["a", "b", "c"])", "full_attention and linear_attention"},
      {"qwen3_5", R"("full_attention_interval": 2, "linear_num_key_heads": 5)",
       "must divide linear_num_value_heads, 32"},
      {"deepseek_v4", R"("x": 1)", "does not support: it has compressed attention"},
      {"qwen4_exp", R"("ple_layer_ids": [2])", "ple_layer_ids names layers that look up hashed"},
      {"gptj", R"("rotary_dim": 3)", "rotary_dim is odd"},
      {"chatglm", R"("quantization_bit": 4)", "quantization_bit is 4"},
      {"minicpm", R"("sparse_config": {"topk": 64})", "sparse_config is"},
      {"smollm3", R"("no_rope_layers": [1, 0])", "no_rope_layers lists 2 layers"},
  };
  for (const auto& entry : cases) {
    EXPECT_THAT(error_of([&] { record_json(config(entry[0], entry[1])); }), HasSubstr(entry[2]));
  }
}

TEST(Config, MixturesHaveTheSizesOfTheirPublishedCheckpoints) {
  const auto parameters = [](const std::string& json) {
    return record_json(json).program.parameter_count();
  };
  EXPECT_EQ(parameters(R"({"model_type": "qwen2_moe", "vocab_size": 151936, "hidden_size": 2048,
                           "num_hidden_layers": 24, "num_attention_heads": 16})"),
            14'315'784'192);  // Qwen1.5-MoE-A2.7B
  EXPECT_EQ(parameters(R"({"model_type": "gpt_oss", "vocab_size": 201088, "hidden_size": 2880,
                           "num_hidden_layers": 24, "num_attention_heads": 64,
                           "intermediate_size": 2880, "num_local_experts": 32})"),
            20'914'757'184);  // gpt-oss-20b
}

TEST(Config, InfinityCountsAsANumberOnlyOutsideStrings) {
  const test::TempDir folder;
  folder.write("config.json",
               R"({"a": "\" Infinity", "b": [0, Infinity, {"__float__": "Infinity"}]})");
  const auto config = formats::Config::read(folder.path() / "config.json");
  EXPECT_EQ(config.text("a"), "\" Infinity");
  EXPECT_THAT(config.numbers("b", {0, HUGE_VAL}), ElementsAre(0, HUGE_VAL, HUGE_VAL));
  EXPECT_THAT(error_of([&] {
                config.numbers("b", {0, 1e300});
              }),
              HasSubstr("must be a number from"));
}

TEST(Layers, AreFoundByTheirMainTokenMixers) {
  const auto layers = [](const std::string& family) {
    return program::count_layers(
        program::compile(record_folder(test::fixture("models/" + family)).program));
  };
  EXPECT_EQ(layers("lfm2"), 3);        // Two have only a convolution.
  EXPECT_EQ(layers("rwkv6"), 2);       // Each has three token mixers.
  EXPECT_EQ(layers("nemotron_h"), 3);  // Three more have none.
}

TEST(Config, PublishedModelsHaveTheirPublishedSizes) {
  SKIP_WITHOUT(test::shared_data("configs"));
  const std::vector<std::pair<std::string, std::int64_t>> models = {
      {"gpt-2", 124'439'808},           {"smollm2-135m", 134'515'008},
      {"qwen2.5-0.5b", 494'032'768},    {"llama-3.2-1b", 1'235'814'400},
      {"llama-2-7b", 6'738'415'616},    {"mistral-7b-v0.1", 7'241'732'096},
      {"llama-3.1-8b", 8'030'261'248},  {"qwen3-0.6b", 596'049'920},
      {"gemma-2-2b", 2'614'341'888},    {"gemma-3-1b", 999'885'952},
      {"gemma-3-4b", 3'880'263'168},    {"phi-3-mini-128k", 3'821'079'552},
      {"mixtral-8x7b", 46'702'792'704}, {"qwen3-30b-a3b", 30'532'122'624},
  };
  for (const auto& [name, parameters] : models) {
    const Model model = record_folder(test::shared_data("configs/" + name));
    EXPECT_EQ(model.program.parameter_count(), parameters) << name;
    EXPECT_EQ(formats::default_quantization(model.program),
              parameters < 3'000'000'000 ? program::Quantization::q8 : program::Quantization::q4);
  }
}

}  // namespace
}  // namespace plait::models
