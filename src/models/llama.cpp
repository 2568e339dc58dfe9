// Llama: pre-norm blocks of grouped-query attention with RoPE and a gated feed-forward network.
#include "models/llama.h"

#include <fmt/core.h>

#include <cmath>

namespace plait::models {
namespace {

int read_layers(const Config& config) { return config.integer("num_hidden_layers", kLayersRange); }

program::Attention::Shape read_attention_shape(const Config& config, int hidden_size) {
  const int heads = config.integer("num_attention_heads", kHeadsRange);
  const int kv_heads = config.integer("num_key_value_heads", kHeadsRange, heads);
  if (heads % kv_heads != 0) {
    config.refuse("num_key_value_heads",
                  fmt::format("is {}, but must divide num_attention_heads, {}", kv_heads, heads));
  }
  const int size = config.has("head_dim")
                       ? config.integer("head_dim", kHeadSizeRange)
                       : implied_head_size(config, "num_attention_heads", heads, hidden_size);
  return {heads, kv_heads, size, static_cast<float>(1 / std::sqrt(size))};
}

}  // namespace

LlamaLayers::LlamaLayers(const Config& config, LlamaOptions options, std::string prefix)
    : options_(std::move(options)),
      prefix_(std::move(prefix)),
      facts_{.vocabulary = config.integer("vocab_size", kVocabularyRange),
             .max_context =
                 config.integer("max_position_embeddings", kContextRange, options_.default_context),
             .hidden_size = config.integer("hidden_size", kHiddenRange),
             .layers = read_layers(config)},
      shape_(read_attention_shape(config, facts_.hidden_size)),
      full_(read_rope(config, kFullLayer, shape_.head_size, facts_.max_context)),
      sliding_(read_rope(config, kSlidingLayer, shape_.head_size, facts_.max_context)),
      feed_forward_size_(config.integer("intermediate_size", kFeedForwardRange)),
      activation_(read_activation(config, "hidden_act", "silu")),
      epsilon_(static_cast<float>(config.number("rms_norm_eps", kEpsilonRange, 1e-6))) {
  facts_.max_context = std::max(full_.context, sliding_.context);
}

ValueId LlamaLayers::norm(Builder& b, ValueId x, const std::string& name) const {
  return b.rms_norm(x, {name + ".weight"}, epsilon_);
}

ValueId LlamaLayers::operator()(Builder& b, ValueId x, int layer) const {
  const ValueId normed = norm(b, x, fmt::format("{}{}.input_layernorm", prefix_, layer));
  return attend_and_feed_forward(b, x, normed, layer);
}

ValueId LlamaLayers::attend_and_feed_forward(Builder& b, ValueId residual, ValueId input,
                                             int layer) const {
  const std::string at = fmt::format("{}{}.", prefix_, layer);
  const int window = options_.windows.empty() ? 0 : options_.windows[layer];
  const ValueId x = b.add(attend(b, input, at + "self_attn.", window), residual);
  return b.add(feed_forward(b, norm(b, x, at + "post_attention_layernorm"), at + "mlp."), x);
}

ValueId LlamaLayers::attend(Builder& b, ValueId x, const std::string& at, int window) const {
  const bool bias = options_.query_key_value_bias;
  const ValueId q = linear(b, x, shape_.heads * shape_.head_size, at + "q_proj", bias);
  const ValueId k = linear(b, x, shape_.kv_heads * shape_.head_size, at + "k_proj", bias);
  const ValueId v = linear(b, x, shape_.kv_heads * shape_.head_size, at + "v_proj", bias);
  program::Attention::Shape windowed = shape_;
  windowed.window = window;
  const ValueId mixed = b.attention(q, k, v, windowed, (window > 0 ? sliding_ : full_).rope);
  return linear(b, mixed, facts_.hidden_size, at + "o_proj", options_.output_bias);
}

ValueId LlamaLayers::feed_forward(Builder& b, ValueId x, const std::string& at) const {
  const bool bias = options_.feed_forward_bias;
  const ValueId gate =
      b.activate(linear(b, x, feed_forward_size_, at + "gate_proj", bias), activation_);
  const ValueId up = linear(b, x, feed_forward_size_, at + "up_proj", bias);
  return linear(b, b.multiply(gate, up), facts_.hidden_size, at + "down_proj", bias);
}

ValueId linear(Builder& b, ValueId x, int width, const std::string& name, bool bias) {
  if (!bias) return b.linear(x, width, {name + ".weight"});
  return b.linear(x, width, {name + ".weight"}, program::Tensor{name + ".bias"});
}

std::vector<int> read_windows(const Config& config, int first_sliding) {
  const int layers = read_layers(config);
  const std::vector<std::string> types = config.texts("layer_types");
  if (!types.empty() && std::ssize(types) != layers) {
    config.refuse("layer_types", fmt::format("lists {} layers, but num_hidden_layers is {}",
                                             types.size(), layers));
  }
  std::vector<int> windows(layers);
  for (int layer = 0; layer < layers; ++layer) {
    if (!types.empty() && types[layer] != kFullLayer && types[layer] != kSlidingLayer) {
      config.unsupported("layer_types", fmt::format("{} and {}", kFullLayer, kSlidingLayer));
    }
    const bool slides = types.empty() ? layer >= first_sliding : types[layer] == kSlidingLayer;
    if (slides && !config.is_null("sliding_window")) {
      windows[layer] = config.integer("sliding_window", kContextRange, 4096);
    }
  }
  return windows;
}

Decoder llama_like(const Config& config, const LlamaOptions& options) {
  const LlamaLayers layers(config, options, "model.layers.");
  const Facts facts = layers.facts();
  const std::string embedding = "model.embed_tokens.weight";
  return {
      .facts = facts,
      .embed =
          [=](Builder& b) {
            return b.embed_tokens({embedding}, facts.vocabulary, facts.hidden_size);
          },
      .layer = layers,
      .final_norm = [=](Builder& b, ValueId x) { return layers.norm(b, x, "model.norm"); },
      .output_table = {config.flag("tie_word_embeddings", false) ? embedding : "lm_head.weight"}};
}

Decoder llama(const Config& config) {
  const bool attention_bias = config.flag("attention_bias", false);
  return llama_like(config, {.default_context = 2048,
                             .query_key_value_bias = attention_bias,
                             .output_bias = attention_bias,
                             .feed_forward_bias = config.flag("mlp_bias", false)});
}

}  // namespace plait::models
