#include "models/model.h"

#include "base/error.h"
#include "models/decoder.h"

namespace plait::models {
namespace {

struct Family {
  std::string_view model_type;
  Decoder (*describe)(const Config&);
};

constexpr Family kFamilies[] = {
    {"gemma", gemma},
    {"gemma2", gemma2},
    {"gemma3", gemma3},
    {"gemma3_text", gemma3},
    {"gpt2", gpt2},
    {"gpt_neox", gpt_neox},
    {"gpt_oss", gpt_oss},
    {"granite", granite},
    {"llama", llama},
    {"ministral", mistral},  // What transformers calls a Mistral that has layer_types.
    {"mistral", mistral},
    {"mixtral", mixtral},
    {"olmo2", olmo2},
    {"phi3", phi3},
    {"qwen2", qwen2},
    {"qwen2_moe", qwen2_moe},
    {"qwen3", qwen3},
    {"qwen3_5", qwen3_5},
    {"qwen3_5_moe", qwen3_5_moe},
    {"qwen3_5_moe_text", qwen3_5_moe},
    {"qwen3_5_text", qwen3_5},
    {"qwen3_moe", qwen3_moe},
    {"smollm3", smollm3},
};

Decoder describe(const Config& config) {
  const std::string model_type = config.text("model_type");
  std::string known;
  for (const Family& family : kFamilies) {
    if (family.model_type == model_type) return family.describe(config);
    known += fmt::format("{}{}", known.empty() ? "" : ", ", family.model_type);
  }
  config.unsupported("model_type", known + " and, only for embeddings, bert");
}

}  // namespace

Model record(const Config& config, const Tap& tap) {
  Decoder decoder = describe(config);
  refuse_classifiers(config);
  decoder.hparams.family = config.text("model_type");

  Builder builder;
  std::vector<ValueId> streams = {decoder.embed(builder)};
  for (int layer = 0; layer < decoder.hparams.layers; ++layer) {
    streams.push_back(decoder.layer(builder, streams.back(), layer));
  }
  const ValueId hidden = decoder.final_norm(builder, streams.back());
  const ValueId logits = builder.unembed(hidden, decoder.hparams.vocabulary, decoder.output_table);
  builder.output(program::kLogits, builder.scale(logits, decoder.logit_scale, decoder.logit_cap));
  if (tap) {
    builder.output(kFeatures, tap(builder, streams, hidden), program::Output::Rows::every_token);
  }
  return {std::move(decoder.hparams), std::move(builder).finish()};
}

}  // namespace plait::models
