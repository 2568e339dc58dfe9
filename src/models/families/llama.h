// What Llama's many relatives take from it.
#pragma once
#include "models/blocks/attention.h"
#include "models/blocks/mlp.h"
#include "models/blocks/norms.h"
#include "models/blocks/windows.h"
#include "models/families/registry.h"

namespace plait::models {

// The pre-norm layer: x += attention(norm(x)), and then x += mlp(norm(x)).
Block llama_layer(const RmsNorm& norm, const Block& attention, const Block& mlp);

struct DecoderModules {
  std::string embedding = "model.embed_tokens";
  std::string layer_prefix = "model.layers.";
  std::string final_norm = "model.norm";
};

// The usual frame around `layer`: the embedding, the layers, a final `norm`, and lm_head.
Architecture standard_decoder(const Config& config, int max_context, const RmsNorm& norm,
                              Block layer, const DecoderModules& modules = {});

// Llama's layer in that frame.
Architecture llama_like(const Config& config, const Attention& attention, const Block& mlp);

}  // namespace plait::models
