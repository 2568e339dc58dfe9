// GPT-2: learned positions, and pre-norm blocks of attention and a two-layer network.
#include <fmt/core.h>

#include <cmath>

#include "models/decoder.h"

namespace plait::models {
namespace {

// The `part`th of the `parts` projections in a Conv1D, whose matrix is stored as [inputs, outputs].
ValueId conv1d(Builder& b, ValueId x, int width, const std::string& name, int part = 0,
               int parts = 1) {
  return b.linear(x, width, {name + ".weight", true, part * width, parts * width},
                  program::Tensor{name + ".bias", false, part * width, parts * width});
}

struct Gpt2Block {
  int heads;
  int head_size;
  bool scale_by_size;
  bool scale_by_layer;
  int feed_forward_size;
  program::Activation activation;
  float epsilon;

  ValueId operator()(Builder& b, ValueId x, int layer) const {
    const std::string at = fmt::format("transformer.h.{}.", layer);
    const int width = b.width(x);
    const double divisor =
        (scale_by_size ? std::sqrt(head_size) : 1) * (scale_by_layer ? layer + 1 : 1);

    ValueId h = layer_norm(b, x, at + "ln_1", epsilon);
    const ValueId q = conv1d(b, h, width, at + "attn.c_attn", 0, 3);
    const ValueId k = conv1d(b, h, width, at + "attn.c_attn", 1, 3);
    const ValueId v = conv1d(b, h, width, at + "attn.c_attn", 2, 3);
    h = b.attention(q, k, v, {heads, heads, head_size, static_cast<float>(1 / divisor)});
    x = b.add(conv1d(b, h, width, at + "attn.c_proj"), x);

    h = layer_norm(b, x, at + "ln_2", epsilon);
    h = b.activate(conv1d(b, h, feed_forward_size, at + "mlp.c_fc"), activation);
    return b.add(conv1d(b, h, width, at + "mlp.c_proj"), x);
  }
};

}  // namespace

Decoder gpt2(const Config& config) {
  refuse_if_true(config, "add_cross_attention");
  const Hyperparameters hparams{.vocabulary = config.integer("vocab_size", kVocabularyRange),
                                .max_context = config.integer("n_positions", kContextRange, 1024),
                                .hidden_size = config.integer("n_embd", kHiddenRange),
                                .layers = config.integer("n_layer", kLayersRange)};
  const int width = hparams.hidden_size;
  const int heads = config.integer("n_head", kHeadsRange);
  const auto epsilon = static_cast<float>(config.number("layer_norm_epsilon", kEpsilonRange, 1e-5));
  // A few features of GPT-2's last hidden state are hundreds of times the size of the others.
  const program::Tensor embedding{.name = "transformer.wte.weight", .stays_float = true};
  const program::Tensor untied_head{.name = "lm_head.weight", .stays_float = true};
  return {.hparams = hparams,
          .embed =
              [=](Builder& b) {
                const ValueId tokens = b.embed_tokens(embedding, hparams.vocabulary, width);
                return b.add(tokens, b.embed_positions({"transformer.wpe.weight"},
                                                       hparams.max_context, width));
              },
          .layer = Gpt2Block{heads, implied_head_size(config, "n_head", heads, width),
                             config.flag("scale_attn_weights", true),
                             config.flag("scale_attn_by_inverse_layer_idx", false),
                             config.integer("n_inner", kFeedForwardRange, 4 * width),
                             read_activation(config, "activation_function", "gelu_new"), epsilon},
          .final_norm = [=](Builder& b,
                            ValueId x) { return layer_norm(b, x, "transformer.ln_f", epsilon); },
          .output_table = config.flag("tie_word_embeddings", true) ? embedding : untied_head};
}

}  // namespace plait::models
