// Llama: pre-norm blocks of grouped-query attention with RoPE and a gated feed-forward network.
#include "models/llama.h"

#include <fmt/core.h>

#include <cmath>

#include "models/rope.h"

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

struct Block {
  LlamaOptions options;
  program::Attention::Shape shape;
  program::Rope full_rope;
  program::Rope sliding_rope;
  int feed_forward_size;
  program::Activation activation;
  float epsilon;

  ValueId operator()(Builder& b, ValueId x, int layer) const {
    const std::string at = fmt::format("model.layers.{}.", layer);
    const int window = options.windows.empty() ? 0 : options.windows[layer];
    ValueId normed = b.rms_norm(x, {at + "input_layernorm.weight"}, epsilon);
    x = b.add(attend(b, normed, at + "self_attn.", window), x);
    normed = b.rms_norm(x, {at + "post_attention_layernorm.weight"}, epsilon);
    return b.add(feed_forward(b, normed, at + "mlp."), x);
  }

  ValueId attend(Builder& b, ValueId x, const std::string& at, int window) const {
    const bool bias = options.query_key_value_bias;
    const ValueId q = linear(b, x, shape.heads * shape.head_size, at + "q_proj", bias);
    const ValueId k = linear(b, x, shape.kv_heads * shape.head_size, at + "k_proj", bias);
    const ValueId v = linear(b, x, shape.kv_heads * shape.head_size, at + "v_proj", bias);
    program::Attention::Shape windowed = shape;
    windowed.window = window;
    const ValueId mixed = b.attention(q, k, v, windowed, window > 0 ? sliding_rope : full_rope);
    return linear(b, mixed, b.width(x), at + "o_proj", options.output_bias);
  }

  ValueId feed_forward(Builder& b, ValueId x, const std::string& at) const {
    const bool bias = options.feed_forward_bias;
    const ValueId gate =
        b.activate(linear(b, x, feed_forward_size, at + "gate_proj", bias), activation);
    const ValueId up = linear(b, x, feed_forward_size, at + "up_proj", bias);
    return linear(b, b.multiply(gate, up), b.width(x), at + "down_proj", bias);
  }

  static ValueId linear(Builder& b, ValueId x, int width, const std::string& name, bool bias) {
    if (!bias) return b.linear(x, width, {name + ".weight"});
    return b.linear(x, width, {name + ".weight"}, program::Tensor{name + ".bias"});
  }
};

}  // namespace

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
  Facts facts{.vocabulary = config.integer("vocab_size", kVocabularyRange),
              .max_context =
                  config.integer("max_position_embeddings", kContextRange, options.default_context),
              .hidden_size = config.integer("hidden_size", kHiddenRange),
              .layers = read_layers(config)};
  const auto shape = read_attention_shape(config, facts.hidden_size);
  const Positions full = read_rope(config, kFullLayer, shape.head_size, facts.max_context);
  const Positions sliding = read_rope(config, kSlidingLayer, shape.head_size, facts.max_context);
  facts.max_context = std::max(full.context, sliding.context);

  const auto epsilon = static_cast<float>(config.number("rms_norm_eps", kEpsilonRange, 1e-6));
  const std::string embedding = "model.embed_tokens.weight";
  return {
      .facts = facts,
      .embed =
          [=](Builder& b) {
            return b.embed_tokens({embedding}, facts.vocabulary, facts.hidden_size);
          },
      .layer = Block{options, shape, full.rope, sliding.rope,
                     config.integer("intermediate_size", kFeedForwardRange),
                     read_activation(config, "hidden_act", "silu"), epsilon},
      .final_norm = [=](Builder& b,
                        ValueId x) { return b.rms_norm(x, {"model.norm.weight"}, epsilon); },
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
