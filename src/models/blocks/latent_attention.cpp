#include "models/blocks/latent_attention.h"

#include "models/blocks/attention.h"
#include "models/blocks/norms.h"

namespace plait::models {
namespace {

using program::Tensor;

constexpr RmsNorm kLatentNorm{1e-6F};  // No config changes its epsilon.

ValueId project_queries(const LatentAttention& mla, Builder& b, ValueId x, const Layer& layer) {
  const int width = mla.heads * (mla.plain_size + mla.rotary_size);
  if (mla.query_rank == 0) return linear(b, x, width, layer / "self_attn.q_proj", false);
  x = linear(b, x, mla.query_rank, layer / "self_attn.q_a_proj", mla.bias);
  x = kLatentNorm(b, x, layer / "self_attn.q_a_layernorm");
  return linear(b, x, width, layer / "self_attn.q_b_proj", false);
}

// Each head has one of each.
struct UpProjections {
  std::vector<Tensor> keys;  // They are transposed, to take a query to the latent's space.
  std::vector<Tensor> values;
};

UpProjections up_projections(const LatentAttention& mla, const Layer& layer) {
  UpProjections all;
  for (int head = 0; head < mla.heads; ++head) {
    const auto own = [&](const char* tensor, int rows) {
      return Tensor{
          .name = layer / tensor, .first_row = head * rows, .total_rows = mla.heads * rows};
    };
    if (mla.has_split_projections) {
      all.keys.push_back(own("self_attn.k_b_proj.weight", mla.latent_size));
      all.values.push_back(own("self_attn.v_b_proj.weight", mla.value_size));
    } else {
      const Tensor both = own("self_attn.kv_b_proj.weight", mla.plain_size + mla.value_size);
      all.keys.emplace_back(both).is_absorbed = true;
      all.values.emplace_back(both).first_row += mla.plain_size;
    }
  }
  return all;
}

}  // namespace

ValueId LatentAttention::operator()(Builder& b, ValueId x, const Layer& layer) const {
  const ValueId both =
      linear(b, x, latent_size + rotary_size, layer / "self_attn.kv_a_proj_with_mqa", bias);
  const ValueId queries = project_queries(*this, b, x, layer);
  const ValueId key = b.slice(both, latent_size, rotary_size);
  const ValueId latent =
      kLatentNorm(b, b.slice(both, 0, latent_size), layer / "self_attn.kv_a_layernorm");

  const UpProjections up = up_projections(*this, layer);
  const ValueId query = b.slice(queries, plain_size, rotary_size, heads);
  const ValueId latent_query =
      b.linear_heads(b.slice(queries, 0, plain_size, heads), latent_size, up.keys);
  const ValueId mixed =
      b.latent_attention(query, key, latent_query, latent, {heads, 1, rotary_size, scale}, rope);
  return linear(b, b.linear_heads(mixed, value_size, up.values), b.width(x),
                layer / "self_attn.o_proj", bias);
}

LatentAttention read_latent_attention(const Config& config) {
  const int plain_size = config.integer("qk_nope_head_dim", {1, kHeadSizeRange.max});
  const int rotary_size = config.integer("qk_rope_head_dim", kHeadSizeRange);
  return {.heads = config.integer("num_attention_heads", kHeadsRange),
          .query_rank = config.integer("q_lora_rank", kHiddenRange, 0),
          .latent_size = config.integer("kv_lora_rank", kHeadSizeRange),
          .plain_size = plain_size,
          .rotary_size = rotary_size,
          .value_size = config.integer("v_head_dim", {1, kHeadSizeRange.max}),
          .scale = inverse_sqrt(plain_size + rotary_size),
          .bias = config.flag("attention_bias", false),
          .has_split_projections = config.flag("split_kv_b_proj", false),
          .max_context = config.integer("max_position_embeddings", kContextRange, 2048)};
}

LatentAttention read_latent_attention_with_rope(const Config& config, bool interleaved) {
  LatentAttention mla = read_latent_attention(config);
  if (mla.rotary_size % 2 != 0) config.refuse("qk_rope_head_dim", "is odd, but RoPE needs pairs");
  const Positions positions = read_rope(config, kFullLayer, mla.rotary_size, mla.max_context,
                                        {.ignores_fraction = true, .interleaved = interleaved});
  mla.max_context = positions.context;
  mla.rope = positions.rope;
  mla.scale *= read_yarn_score_factor(config);
  return mla;
}

}  // namespace plait::models
