// What every family has in common: the limits on its sizes, and the frame around its layers.
#pragma once
#include <functional>
#include <string>

#include "models/model.h"
#include "program/builder.h"

namespace plait::models {

using formats::Config;
using program::Builder;
using program::ValueId;

// Far above any real model's, and low enough that no product of them overflows.
inline constexpr Config::Range kVocabularyRange{1, 1 << 21};
inline constexpr Config::Range kContextRange{1, 1 << 24};  // Floats count exactly this far.
inline constexpr Config::Range kHiddenRange{1, 1 << 16};
inline constexpr Config::Range kFeedForwardRange{1, 1 << 18};
inline constexpr Config::Range kLayersRange{1, 512};
inline constexpr Config::Range kHeadsRange{1, 512};
inline constexpr Config::Range kHeadSizeRange{2, 512};
inline constexpr Config::Range kEpsilonRange{0, 1};
inline constexpr Config::Range kMultiplierRange{1e-6, 1e6};

// A decoder-only model, or an encoder, in parts that each record their ops.
struct Decoder {
  Hyperparameters hparams;
  std::function<ValueId(Builder&)> embed;
  std::function<ValueId(Builder&, ValueId stream, int layer)> layer;
  std::function<ValueId(Builder&, ValueId stream)> final_norm;
  program::Tensor output_table;
  float logit_scale = 1;
  float logit_cap = 0;  // 0 for none.
};

program::Activation read_activation(const Config& config, std::string_view key,
                                    std::string_view fallback);

// For a switch that the family does not follow.
void refuse_if_true(const Config& config, std::string_view key);

// Classifiers and reward models share a model_type with the models that they were made from.
void refuse_classifiers(const Config& config);

// These find their tensors as `name`.weight and `name`.bias.
ValueId linear(Builder& b, ValueId x, int width, const std::string& name, bool bias);
ValueId layer_norm(Builder& b, ValueId x, const std::string& name, float epsilon);

// The size of each head where the config states none.
int implied_head_size(const Config& config, std::string_view heads_key, int heads, int hidden_size);

// The families.
Decoder bert(const Config& config);
Decoder gemma(const Config& config);
Decoder gemma2(const Config& config);
Decoder gemma3(const Config& config);
Decoder gpt2(const Config& config);
Decoder gpt_neox(const Config& config);
Decoder gpt_oss(const Config& config);
Decoder granite(const Config& config);
Decoder llama(const Config& config);
Decoder mistral(const Config& config);
Decoder mixtral(const Config& config);
Decoder olmo2(const Config& config);
Decoder phi3(const Config& config);
Decoder qwen2(const Config& config);
Decoder qwen2_moe(const Config& config);
Decoder qwen3(const Config& config);
Decoder qwen3_5(const Config& config);
Decoder qwen3_5_moe(const Config& config);
Decoder qwen3_moe(const Config& config);
Decoder smollm3(const Config& config);

}  // namespace plait::models
