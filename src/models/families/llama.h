// What Llama's many relatives take from it.
#pragma once
#include "models/blocks/attention.h"
#include "models/blocks/mlp.h"
#include "models/blocks/norms.h"
#include "models/blocks/windows.h"
#include "models/families/registry.h"

namespace plait::models {

struct NormModules {
  std::string first = "input_layernorm";
  std::string second = "post_attention_layernorm";
};

// The pre-norm layer: x += attention(norm(x)), and then x += mlp(norm(x)).
Block llama_layer(const Normalizer& norm, const Block& attention, const Block& mlp,
                  const NormModules& modules = {});

// The parallel layer has one norm: x += attention(norm(x)) + mlp(norm(x)).
Block parallel_layer(const Normalizer& norm, const Block& attention, const Block& mlp,
                     const std::string& norm_module = "input_layernorm");

struct DecoderModules {
  std::string embedding = "model.embed_tokens";
  std::string layer_prefix = "model.layers.";
  std::string final_norm = "model.norm";
  std::string lm_head = "lm_head";
};

// The usual frame around `layer`: the embedding, the layers, a final `norm`, and lm_head.
Architecture standard_decoder(const Config& config, int max_context, const Normalizer& norm,
                              Block layer, const DecoderModules& modules = {});

// Llama's layer in that frame.
Architecture llama_like(const Config& config, const Attention& attention, const Block& mlp);

}  // namespace plait::models
