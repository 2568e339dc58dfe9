// Grouped-query attention (GQA) with RoPE. It comes in three steps, so that a family can
// put its own between them.
#pragma once
#include <optional>
#include <string>

#include "models/blocks/block.h"
#include "models/blocks/rope.h"

namespace plait::models {

struct Qkv {
  ValueId q;
  ValueId k;
  ValueId v;
};

// Clamps all three to `limit`, unless it is 0.
Qkv clipped(Builder& b, Qkv qkv, float limit);

struct Attention {
  program::Attention::Shape shape;  // Each layer's window comes from `windows`.
  int hidden_size;
  int max_context;
  program::Rope full_rope;     // Layers with no window use this one.
  program::Rope sliding_rope;  // The others use this one.
  std::vector<int> windows;    // It has 0 for a layer with full attention, or is empty if all are.
  bool has_chunks = false;     // The windows do not slide, but are chunks of the sequence.
  bool qkv_bias = false;
  bool output_bias = false;
  std::string module = "self_attn";
  std::string output_name = "o_proj";
  std::string stacked_name;  // If not empty, it has the rows of q_proj, k_proj and v_proj.
  // Those are stacked for each KV head in turn: its queries, its key and its value.
  bool is_stacked_by_head = false;

  // Records q_proj, k_proj and v_proj.
  Qkv project(Builder& b, ValueId x, const Layer& layer) const;
  // Applies RoPE, and attends to the KV cache.
  ValueId attend(Builder& b, const Qkv& qkv, const Layer& layer,
                 const std::optional<program::Tensor>& sinks = {}) const;
  // Records o_proj.
  ValueId output(Builder& b, ValueId x, const Layer& layer) const;
  // Records all three steps.
  ValueId operator()(Builder& b, ValueId x, const Layer& layer) const;

  int q_width() const { return shape.heads * shape.head_size; }
  int kv_width() const { return shape.kv_heads * shape.head_size; }
};

// Reads the sizes and RoPE. The result has no windows and no biases.
Attention read_attention(const Config& config, const RopeDialect& full = {},
                         const std::optional<RopeDialect>& sliding = {});

// The same, with a bias in all four projections if `attention_bias` asks for it.
Attention read_attention_with_bias(const Config& config, const RopeDialect& full = {},
                                   const std::optional<RopeDialect>& sliding = {});

// Reads only the sizes, for layers that are told nothing of positions (NoPE).
Attention read_attention_without_rope(const Config& config);

// The size of each head where the config states none.
int implied_head_size(const Config& config, std::string_view heads_key, int heads, int hidden_size);

// Returns 1 / sqrt(size), which is the usual scale of the scores.
float inverse_sqrt(double size);

}  // namespace plait::models
