// Llama: pre-norm layers of grouped-query attention with RoPE and a gated MLP.
#include "models/families/llama.h"

namespace plait::models {

Block llama_layer(const Normalizer& norm, const Block& attention, const Block& mlp,
                  const NormModules& modules) {
  return [=](Builder& b, ValueId x, const Layer& layer) {
    x = b.add(attention(b, norm(b, x, layer / modules.first), layer), x);
    return b.add(mlp(b, norm(b, x, layer / modules.second), layer), x);
  };
}

Block parallel_layer(const Normalizer& norm, const Block& attention, const Block& mlp,
                     const std::string& norm_module) {
  return [=](Builder& b, ValueId x, const Layer& layer) {
    const ValueId h = norm(b, x, layer / norm_module);
    x = b.add(attention(b, h, layer), x);
    return b.add(mlp(b, h, layer), x);
  };
}

Architecture standard_decoder(const Config& config, int max_context, const Normalizer& norm,
                              Block layer, const DecoderModules& modules) {
  const Hyperparameters hparams{.vocabulary = config.integer("vocab_size", kVocabularyRange),
                                .max_context = max_context,
                                .hidden_size = config.integer("hidden_size", kHiddenRange),
                                .layers = config.integer("num_hidden_layers", kLayersRange)};
  const std::string table = modules.embedding + ".weight";
  return {
      .hparams = hparams,
      .embed =
          [=](Builder& b) {
            return b.embed_tokens({table}, hparams.vocabulary, hparams.hidden_size);
          },
      .layer_prefix = modules.layer_prefix,
      .layer = std::move(layer),
      .final_norm = [=](Builder& b, ValueId x) { return norm(b, x, modules.final_norm); },
      .lm_head = {config.flag("tie_word_embeddings", false) ? table : modules.lm_head + ".weight"}};
}

Architecture llama_like(const Config& config, const Attention& attention, const Block& mlp) {
  const RmsNorm norm = read_rms_norm(config);
  return standard_decoder(config, attention.max_context, norm, llama_layer(norm, attention, mlp));
}

Architecture llama(const Config& config) {
  const Attention attention = read_attention_with_bias(config);
  return llama_like(config, attention, read_gated_mlp_with_bias(config));
}

}  // namespace plait::models
