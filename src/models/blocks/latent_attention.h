// Multi-head latent attention (MLA; DeepSeek-V2, 2024), in the module `self_attn`.
#pragma once
#include "models/blocks/block.h"

namespace plait::models {

// All heads' keys and values are projections of one short latent. Those projections are absorbed
// into the queries and the output, so the cache holds only the latent and one rotary key.
struct LatentAttention {
  int heads;
  int query_rank;  // 0 means that queries are made in one step.
  int latent_size;
  int plain_size;   // A head's queries and keys have this many dimensions without RoPE,
  int rotary_size;  // and then this many with it.
  int value_size;
  float scale;
  bool bias;
  bool has_split_projections;  // It has k_b_proj, transposed, and v_b_proj in place of kv_b_proj.
  int max_context;
  program::Rope rope;

  ValueId operator()(Builder& b, ValueId x, const Layer& layer) const;
};

// The result has no RoPE.
LatentAttention read_latent_attention(const Config& config);
// The same with RoPE, whose pairs are neighbours if it is `interleaved`.
LatentAttention read_latent_attention_with_rope(const Config& config, bool interleaved);

}  // namespace plait::models
