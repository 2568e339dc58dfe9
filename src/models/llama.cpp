// Llama: pre-norm blocks of grouped-query attention with RoPE and a gated feed-forward network.
#include "models/llama.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace plait::models {
namespace {

using Norms = LlamaOptions::Norms;

program::Attention::Shape read_attention_shape(const Config& config, int hidden_size,
                                               const LlamaOptions& options) {
  const int heads = config.integer("num_attention_heads", kHeadsRange);
  const int kv_heads = config.integer("num_key_value_heads", kHeadsRange, heads);
  if (heads % kv_heads != 0) {
    config.refuse("num_key_value_heads",
                  fmt::format("is {}, but must divide num_attention_heads, {}", kv_heads, heads));
  }
  const int size = config.has("head_dim")
                       ? config.integer("head_dim", kHeadSizeRange)
                       : implied_head_size(config, "num_attention_heads", heads, hidden_size);
  return {.heads = heads,
          .kv_heads = kv_heads,
          .head_size = size,
          .scale = options.score_scale.value_or(static_cast<float>(1 / std::sqrt(size))),
          .score_cap = options.score_cap};
}

}  // namespace

LlamaLayers::LlamaLayers(const Config& config, LlamaOptions options, std::string prefix)
    : options_(std::move(options)),
      prefix_(std::move(prefix)),
      hparams_{.vocabulary = config.integer("vocab_size", kVocabularyRange),
               .max_context = config.integer("max_position_embeddings", kContextRange, 2048),
               .hidden_size = config.integer("hidden_size", kHiddenRange),
               .layers = config.integer("num_hidden_layers", kLayersRange)},
      shape_(read_attention_shape(config, hparams_.hidden_size, options_)),
      full_(read_rope(config, kFullLayer, shape_.head_size, hparams_.max_context,
                      options_.full_rope)),
      sliding_(read_rope(config, kSlidingLayer, shape_.head_size, hparams_.max_context,
                         options_.sliding_rope)),
      feed_forward_size_(config.integer("intermediate_size", kFeedForwardRange)),
      activation_(options_.activation ? *options_.activation
                                      : read_activation(config, "hidden_act", "silu")),
      epsilon_(static_cast<float>(config.number("rms_norm_eps", kEpsilonRange, 1e-6))) {
  hparams_.max_context = std::max(full_.context, sliding_.context);
}

program::Tensor LlamaLayers::gain(const std::string& name) const {
  return {.name = name + ".weight", .addend = options_.gain_addend};
}

ValueId LlamaLayers::norm(Builder& b, ValueId x, const std::string& name) const {
  return b.rms_norm(x, gain(name), epsilon_);
}

ValueId LlamaLayers::operator()(Builder& b, ValueId x, int layer) const {
  if (options_.norms == Norms::after) return attend_and_feed_forward(b, x, x, layer);
  const ValueId normed = norm(b, x, fmt::format("{}{}.input_layernorm", prefix_, layer));
  return attend_and_feed_forward(b, x, normed, layer);
}

ValueId LlamaLayers::attend_and_feed_forward(Builder& b, ValueId residual, ValueId input,
                                             int layer) const {
  const std::string at = fmt::format("{}{}.", prefix_, layer);
  const auto join = [&](ValueId branch, ValueId stream, const char* norm_after) {
    if (options_.norms != Norms::before) branch = norm(b, branch, at + norm_after);
    return b.add(b.scale(branch, options_.branch_scale), stream);
  };
  const bool attends = options_.mixers.empty() || !options_.mixers[layer];
  const ValueId mixed =
      attends ? attend(b, input, at + "self_attn.", layer) : options_.mixers[layer](b, input, at);
  const ValueId x = join(mixed, residual, "post_attention_layernorm");
  ValueId normed = x;
  if (options_.norms == Norms::before) normed = norm(b, x, at + "post_attention_layernorm");
  if (options_.norms == Norms::before_and_after)
    normed = norm(b, x, at + "pre_feedforward_layernorm");
  return join(feed_forward(b, normed, at + "mlp.", layer), x, "post_feedforward_layernorm");
}

std::vector<ValueId> LlamaLayers::project(Builder& b, ValueId x, const std::string& at,
                                          const char* stack, std::initializer_list<Part> parts,
                                          bool bias) const {
  program::Tensor slice{at + stack + ".weight"};
  for (const Part& part : parts) slice.total_rows += part.width;
  std::vector<ValueId> results;
  for (const Part& part : parts) {
    results.push_back(options_.stacked ? b.linear(x, part.width, slice)
                                       : linear(b, x, part.width, at + part.name, bias));
    slice.first_row += part.width;
  }
  return results;
}

// Queries, keys, values and the gate.
std::vector<ValueId> LlamaLayers::project_with_gate(Builder& b, ValueId x,
                                                    const std::string& at) const {
  const bool bias = options_.query_key_value_bias;
  const int size = shape_.head_size;
  const auto half_of_q_proj = [&](int first_row) {
    const int width = shape_.heads * size;
    const auto part = [&](const char* name) {
      return program::Tensor{.name = at + name,
                             .first_row = first_row,
                             .total_rows = 2 * width,
                             .interleave_rows = size};
    };
    return b.linear(x, width, part("q_proj.weight"),
                    bias ? std::optional(part("q_proj.bias")) : std::nullopt);
  };
  return {half_of_q_proj(0), linear(b, x, shape_.kv_heads * size, at + "k_proj", bias),
          linear(b, x, shape_.kv_heads * size, at + "v_proj", bias), half_of_q_proj(size)};
}

ValueId LlamaLayers::norm_query_or_key(Builder& b, ValueId x, const std::string& name) const {
  if (options_.query_key_norms == LlamaOptions::QueryKeyNorms::none) return x;
  if (options_.query_key_norms == LlamaOptions::QueryKeyNorms::whole) return norm(b, x, name);
  return b.rms_norm_heads(x, shape_.head_size, gain(name), epsilon_);
}

ValueId LlamaLayers::attend(Builder& b, ValueId x, const std::string& at, int layer) const {
  const int q_width = shape_.heads * shape_.head_size;
  const int kv_width = shape_.kv_heads * shape_.head_size;
  const std::vector<ValueId> qkv =
      options_.gated_attention
          ? project_with_gate(b, x, at)
          : project(b, x, at, "qkv_proj",
                    {{"q_proj", q_width}, {"k_proj", kv_width}, {"v_proj", kv_width}},
                    options_.query_key_value_bias);
  const ValueId q = norm_query_or_key(b, qkv[0], at + "q_norm");
  const ValueId k = norm_query_or_key(b, qkv[1], at + "k_norm");

  program::Attention::Shape shape = shape_;
  if (!options_.windows.empty()) shape.window = options_.windows[layer];
  program::Rope rope;
  if (options_.rotates.empty() || options_.rotates[layer] != 0) {
    rope = (shape.window > 0 ? sliding_ : full_).rope;
  }
  std::optional<program::Tensor> sinks;
  if (options_.sinks) sinks = program::Tensor{at + "sinks"};
  ValueId mixed = b.attention(q, k, qkv[2], shape, rope, sinks);
  if (options_.gated_attention) mixed = b.gate(mixed, qkv[3]);
  return linear(b, mixed, hparams_.hidden_size, at + "o_proj", options_.output_bias);
}

ValueId LlamaLayers::feed_forward(Builder& b, ValueId x, const std::string& at, int layer) const {
  if (options_.mixture && std::ranges::count(options_.mixture->dense_layers, layer) == 0) {
    return mix_experts(b, x, *options_.mixture, at);
  }
  const bool bias = options_.feed_forward_bias;
  const int size = feed_forward_size_;
  const std::vector<ValueId> gate_up =
      project(b, x, at, "gate_up_proj", {{"gate_proj", size}, {"up_proj", size}}, bias);
  const ValueId inner = b.multiply(b.activate(gate_up[0], activation_), gate_up[1]);
  return linear(b, inner, hparams_.hidden_size, at + "down_proj", bias);
}

LlamaOptions read_biases(const Config& config) {
  const bool attention_bias = config.flag("attention_bias", false);
  return {.query_key_value_bias = attention_bias,
          .output_bias = attention_bias,
          .feed_forward_bias = config.flag("mlp_bias", false)};
}

Decoder llama_like(const Config& config, const LlamaOptions& options) {
  const LlamaLayers layers(config, options, "model.layers.");
  const Hyperparameters& hparams = layers.hparams();
  const std::string embedding = "model.embed_tokens.weight";
  return {
      .hparams = hparams,
      .embed =
          [=, scale = options.embedding_scale](Builder& b) {
            return b.scale(b.embed_tokens({embedding}, hparams.vocabulary, hparams.hidden_size),
                           scale);
          },
      .layer = layers,
      .final_norm = [=](Builder& b, ValueId x) { return layers.norm(b, x, "model.norm"); },
      .output_table = {config.flag("tie_word_embeddings", false) ? embedding : "lm_head.weight"},
      .logit_scale = options.logit_scale,
      .logit_cap = options.logit_cap};
}

Decoder llama(const Config& config) { return llama_like(config, read_biases(config)); }

}  // namespace plait::models
