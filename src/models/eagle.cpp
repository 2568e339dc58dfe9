// EAGLE-1 and 2: a Llama layer that predicts the target's next hidden state from its last.
#include "models/head_parts.h"

namespace plait::models {

LlamaLayers eagle_layers(const Config& config) {
  LlamaOptions options = read_biases(config);
  options.query_key_value_bias = config.flag("qkv_bias", options.query_key_value_bias);
  if (config.flag("use_sliding_window", config.has("layer_types"))) {
    options.windows = read_windows(config);
  }
  return {config, options, "layers."};
}

Head eagle(const Config& config, const Hyperparameters& target) {
  check_fits(config, "hidden_size", target.hidden_size);
  check_fits(config, "vocab_size", target.vocabulary);
  const LlamaLayers layers = eagle_layers(config);
  const Hyperparameters& hparams = layers.hparams();

  Builder b;
  const ValueId embedding =
      b.embed_tokens({kHeadEmbedding}, hparams.vocabulary, hparams.hidden_size);
  ValueId x = b.concatenate(embedding, b.input(hparams.hidden_size));
  x = linear(b, x, hparams.hidden_size, "fc", config.flag("bias", true));
  x = layers.attend_and_feed_forward(b, x, x, 0);
  for (int layer = 1; layer < hparams.layers; ++layer) x = layers(b, x, layer);
  b.output(kFeatures, x);
  b.output(program::kLogits, b.unembed(x, hparams.vocabulary, {kHeadOutputTable}));
  return {HeadKind::eagle, {hparams, std::move(b).finish()}, tap_hidden};
}

}  // namespace plait::models
