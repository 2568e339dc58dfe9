// nomic-bert: BERT with RoPE in place of its positions, a gated MLP, and no biases.
#include "base/json.h"
#include "models/blocks/encoder.h"
#include "models/blocks/mlp.h"
#include "models/families/registry.h"

namespace plait::models {
namespace {

// The first releases have GPT-2's names for their settings, and code of their own to read them.
Config with_todays_names(const Config& config) {
  constexpr std::pair<const char*, const char*> kNames[] = {
      {"n_embd", "hidden_size"},
      {"n_head", "num_attention_heads"},
      {"n_layer", "num_hidden_layers"},
      {"n_inner", "intermediate_size"},
      {"layer_norm_epsilon", "layer_norm_eps"},
      {"rotary_emb_base", "rope_theta"},
      {"max_trained_positions", "max_position_embeddings"}};
  Json defaults = {{"max_position_embeddings", 2048}, {"rope_theta", 1000}};
  for (const auto& [older, name] : kNames) {
    if (config.has(older)) defaults[name] = config.number(older, {0, 1e15});
  }
  if (config.text("activation_function", "swiglu") != "swiglu") {
    config.unsupported("activation_function", "swiglu");
  }
  if (config.number("rotary_emb_fraction", {0, 1}, 1) != 1) {
    config.unsupported("rotary_emb_fraction", "1");
  }
  return config.with_defaults(dump_json(defaults));
}

}  // namespace

Architecture nomic_bert(const Config& stated) {
  const Config config = with_todays_names(stated);
  const int types = config.integer("type_vocab_size", kVocabularyRange, 2);
  const LayerNorm norm = read_layer_norm(config, "layer_norm_eps", 1e-12);
  const GatedMlp mlp = read_gated_mlp(config);
  Attention attention = read_attention(config);
  attention.shape.causal = false;
  Hyperparameters hparams = read_encoder_sizes(config);
  hparams.max_context = attention.max_context;
  hparams.reads_token_types = reads_token_types(config, types);

  const auto block = [=](Builder& b, ValueId x, const Layer& layer) {
    x = norm(b, b.add(attention(b, x, layer), x), layer / "post_attention_layernorm");
    return norm(b, b.add(mlp(b, x, layer), x), layer / "post_mlp_layernorm");
  };
  return {.hparams = hparams,
          .embed = EncoderEmbeddings{hparams, norm, "nomic_bert.", types},
          .layer_prefix = "nomic_bert.layers.",
          .layer = block,
          .classifier = tanh_classifier("nomic_bert.pooler.dense", "classifier")};
}

}  // namespace plait::models
