// EAGLE-1 and 2 (Li, Wei, Zhang and Zhang, 2024): a Llama layer that predicts the target's next
// hidden state from its last one and the token that followed it.
#include "models/blocks/windows.h"
#include "models/draft_heads/common.h"

namespace plait::models {

EagleLayers::EagleLayers(const Config& config)
    : norm(read_rms_norm(config)),
      attention(read_attention_with_bias(config)),
      mlp(read_gated_mlp_with_bias(config)),
      hparams{.vocabulary = config.integer("vocab_size", kVocabularyRange),
              .max_context = attention.max_context,
              .hidden_size = attention.hidden_size,
              .layers = config.integer("num_hidden_layers", kLayersRange)} {
  attention.qkv_bias = config.flag("qkv_bias", attention.qkv_bias);
  if (config.flag("use_sliding_window", config.has("layer_types"))) {
    attention.windows = read_windows(config, [](int /*layer*/) { return true; });
  }
}

ValueId EagleLayers::operator()(Builder& b, ValueId residual, ValueId first_input) const {
  ValueId x = residual;
  for (int index = 0; index < hparams.layers; ++index) {
    const Layer layer("layers.", index);
    const ValueId input = index == 0 ? first_input : norm(b, x, layer / "input_layernorm");
    x = b.add(attention(b, input, layer), x);
    x = b.add(mlp(b, norm(b, x, layer / "post_attention_layernorm"), layer), x);
  }
  return x;
}

DraftHead eagle(const Config& config, const Hyperparameters& target) {
  check_fits(config, "hidden_size", target.hidden_size);
  check_fits(config, "vocab_size", target.vocabulary);
  const EagleLayers layers(config);
  const Hyperparameters& hparams = layers.hparams;

  Builder b;
  ValueId x = b.embed_tokens({kDraftEmbedding}, hparams.vocabulary, hparams.hidden_size);
  x = b.concatenate(x, b.input(hparams.hidden_size));
  x = linear(b, x, hparams.hidden_size, "fc", config.flag("bias", true));
  x = layers(b, x, x);
  b.output(kFeatures, x);
  b.output(program::kLogits, b.unembed(x, hparams.vocabulary, {kDraftLmHead}));
  return {DraftHeadKind::eagle, {hparams, std::move(b).finish()}, last_hidden_state};
}

}  // namespace plait::models
