// Gemma: Llama's layer with GELU, scaled embeddings, and norms that multiply by 1 + weight.
#include "models/families/gemma.h"

#include <cmath>

namespace plait::models {

float read_soft_cap(const Config& config, std::string_view key) {
  return static_cast<float>(config.number(key, {0.01, 1000}, 0));
}

Architecture gemma_decoder(const Config& config, int max_context, Block layer) {
  refuse_if_true(config, "use_bidirectional_attention");
  Architecture model =
      standard_decoder(config, max_context, read_gemma_norm(config), std::move(layer));
  model.embedding_scale = static_cast<float>(std::sqrt(model.hparams.hidden_size));
  return model;
}

Architecture gemma(const Config& stated) {
  const Config config = stated.with_defaults(R"({
      "max_position_embeddings": 8192, "num_key_value_heads": 16, "head_dim": 256,
      "tie_word_embeddings": true})");
  const Attention attention = read_attention_with_bias(config);
  GatedMlp mlp = read_gated_mlp(config, "hidden_act", "gelu");
  // The first releases say "gelu", and mean its tanh form.
  if (mlp.activation == program::Activation::gelu_erf) {
    mlp.activation = program::Activation::gelu_tanh;
  }
  return gemma_decoder(config, attention.max_context,
                       llama_layer(read_gemma_norm(config), attention, mlp));
}

}  // namespace plait::models
