// GPT-2: learned positions, and pre-norm layers of multi-head attention and a two-layer MLP.
#include <cmath>

#include "models/blocks/attention.h"
#include "models/blocks/norms.h"
#include "models/families/registry.h"

namespace plait::models {
namespace {

// The `part`th of the `parts` projections in a Conv1D, whose matrix is stored as [inputs, outputs].
ValueId conv1d(Builder& b, ValueId x, int width, const std::string& module, int part = 0,
               int parts = 1) {
  return b.linear(x, width, {module + ".weight", true, part * width, parts * width},
                  program::Tensor{module + ".bias", false, part * width, parts * width});
}

struct Gpt2Layer {
  int heads;
  int head_size;
  bool scale_by_size;
  bool scale_by_layer;
  int inner_size;
  program::Activation activation;
  LayerNorm norm;

  ValueId operator()(Builder& b, ValueId x, const Layer& layer) const {
    const int width = b.width(x);
    const double divisor =
        (scale_by_size ? std::sqrt(head_size) : 1) * (scale_by_layer ? layer.index + 1 : 1);

    ValueId h = norm(b, x, layer / "ln_1");
    const ValueId q = conv1d(b, h, width, layer / "attn.c_attn", 0, 3);
    const ValueId k = conv1d(b, h, width, layer / "attn.c_attn", 1, 3);
    const ValueId v = conv1d(b, h, width, layer / "attn.c_attn", 2, 3);
    h = b.attention(q, k, v, {heads, heads, head_size, static_cast<float>(1 / divisor)});
    x = b.add(conv1d(b, h, width, layer / "attn.c_proj"), x);

    h = norm(b, x, layer / "ln_2");
    h = b.activate(conv1d(b, h, inner_size, layer / "mlp.c_fc"), activation);
    return b.add(conv1d(b, h, width, layer / "mlp.c_proj"), x);
  }
};

}  // namespace

Architecture gpt2(const Config& config) {
  refuse_if_true(config, "add_cross_attention");
  // transformers also takes the usual name of each size, and that one wins.
  const auto key = [&](const char* usual, const char* own) {
    return config.has(usual) ? usual : own;
  };
  const Hyperparameters hparams{
      .vocabulary = config.integer("vocab_size", kVocabularyRange),
      .max_context =
          config.integer(key("max_position_embeddings", "n_positions"), kContextRange, 1024),
      .hidden_size = config.integer(key("hidden_size", "n_embd"), kHiddenRange),
      .layers = config.integer(key("num_hidden_layers", "n_layer"), kLayersRange)};
  const int width = hparams.hidden_size;
  const char* heads_key = key("num_attention_heads", "n_head");
  const int heads = config.integer(heads_key, kHeadsRange);
  const LayerNorm norm = read_layer_norm(config, "layer_norm_epsilon", 1e-5);
  // GPT-2's last hidden state has outliers, hundreds of times the size of the other features, so
  // its lm_head is never quantized.
  const program::Tensor table{.name = "transformer.wte.weight", .stays_float = true};
  const program::Tensor untied{.name = "lm_head.weight", .stays_float = true};
  const auto embed = [=](Builder& b) {
    const ValueId tokens = b.embed_tokens(table, hparams.vocabulary, width);
    return b.add(tokens, b.embed_positions({"transformer.wpe.weight"}, hparams.max_context, width));
  };
  return {.hparams = hparams,
          .embed = embed,
          .layer_prefix = "transformer.h.",
          .layer = Gpt2Layer{heads, implied_head_size(config, heads_key, heads, width),
                             config.flag("scale_attn_weights", true),
                             config.flag("scale_attn_by_inverse_layer_idx", false),
                             config.integer("n_inner", kFeedForwardRange, 4 * width),
                             read_activation(config, "activation_function", "gelu_new"), norm},
          .final_norm = [=](Builder& b, ValueId x) { return norm(b, x, "transformer.ln_f"); },
          .lm_head = config.flag("tie_word_embeddings", true) ? table : untied};
}

}  // namespace plait::models
