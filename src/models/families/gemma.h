// What the generations of Gemma have in common.
#pragma once
#include "models/families/llama.h"

namespace plait::models {

// Gemma 3's multimodal configs leave out every size that equals its default.
inline constexpr std::string_view kDefaultsSinceGemma2 = R"({
    "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
    "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
    "query_pre_attn_scalar": 256, "tie_word_embeddings": true})";

// Every norm multiplies by 1 + weight.
inline RmsNorm read_gemma_norm(const Config& config) { return read_rms_norm(config, 1); }

// Returns the limit of a soft cap, or 0 for none.
float read_soft_cap(const Config& config, std::string_view key);

// The standard decoder, with embeddings that are scaled by the root of their size.
Architecture gemma_decoder(const Config& config, int max_context, Block layer);

}  // namespace plait::models
