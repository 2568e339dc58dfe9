// The names and settings that many architectures share.
#pragma once
#include "formats/gguf/architectures/architecture.h"

namespace plait::formats::gguf {

using Rope = Architecture::Rope;

inline constexpr Setting kLlamaSettings[] = {
    {"context_length", "max_position_embeddings"},
    {"embedding_length", "hidden_size"},
    {"feed_forward_length", "intermediate_size"},
    {"block_count", "num_hidden_layers"},
    {"attention.head_count", "num_attention_heads"},
    {"attention.layer_norm_rms_epsilon", "rms_norm_eps"},
};

inline constexpr TensorName kLlamaTensors[] = {
    {"token_embd", "model.embed_tokens"},
    {"blk.#.attn_norm", "model.layers.#.input_layernorm"},
    {"blk.#.attn_q", "model.layers.#.self_attn.q_proj"},
    {"blk.#.attn_k", "model.layers.#.self_attn.k_proj"},
    {"blk.#.attn_v", "model.layers.#.self_attn.v_proj"},
    {"blk.#.attn_output", "model.layers.#.self_attn.o_proj"},
    {"blk.#.ffn_norm", "model.layers.#.post_attention_layernorm"},
    {"blk.#.ffn_gate", "model.layers.#.mlp.gate_proj"},
    {"blk.#.ffn_up", "model.layers.#.mlp.up_proj"},
    {"blk.#.ffn_down", "model.layers.#.mlp.down_proj"},
    {"output_norm", "model.norm"},
    {"output", "lm_head"},
};

inline constexpr TensorName kGpt2Tensors[] = {
    {"token_embd", "transformer.wte"},
    {"position_embd", "transformer.wpe"},
    {"blk.#.attn_norm", "transformer.h.#.ln_1"},
    {"blk.#.attn_qkv", "transformer.h.#.attn.c_attn"},
    {"blk.#.attn_output", "transformer.h.#.attn.c_proj"},
    {"blk.#.ffn_norm", "transformer.h.#.ln_2"},
    {"blk.#.ffn_up", "transformer.h.#.mlp.c_fc"},
    {"blk.#.ffn_down", "transformer.h.#.mlp.c_proj"},
    {"output_norm", "transformer.ln_f"},
    {"output", "lm_head"},
};

inline constexpr TensorName kHeadNorms[] = {
    {"blk.#.attn_q_norm", "model.layers.#.self_attn.q_norm"},
    {"blk.#.attn_k_norm", "model.layers.#.self_attn.k_norm"},
};

inline constexpr TensorName kNormsAfterBranches[] = {
    {"blk.#.post_attention_norm", "model.layers.#.post_attention_layernorm"},
    {"blk.#.ffn_norm", "model.layers.#.pre_feedforward_layernorm"},
    {"blk.#.post_ffw_norm", "model.layers.#.post_feedforward_layernorm"},
};

// unstack_experts() takes the stacks apart.
inline constexpr TensorName kMixtures[] = {
    {"blk.#.ffn_gate_inp", "model.layers.#.mlp.gate"},
    {"blk.#.ffn_gate_exps", "model.layers.#.mlp.experts.gate_proj"},
    {"blk.#.ffn_up_exps", "model.layers.#.mlp.experts.up_proj"},
    {"blk.#.ffn_gate_up_exps", "model.layers.#.mlp.experts.gate_up_proj"},
    {"blk.#.ffn_down_exps", "model.layers.#.mlp.experts.down_proj"},
    {"blk.#.ffn_gate_inp_shexp", "model.layers.#.mlp.shared_expert_gate"},
    {"blk.#.ffn_gate_shexp", "model.layers.#.mlp.shared_expert.gate_proj"},
    {"blk.#.ffn_up_shexp", "model.layers.#.mlp.shared_expert.up_proj"},
    {"blk.#.ffn_down_shexp", "model.layers.#.mlp.shared_expert.down_proj"},
};

// A config made from Qwen3-VL's file has this, so that an mmproj can be checked against it.
inline constexpr std::string_view kDeepStackLayers = "deepstack_layers";

inline constexpr std::string_view kWindow = "attention.sliding_window";

// Qwen3's files may be of an embedding model or a reranker.
void add_decoder_pooling(Settings& file, Json& config);

void finish_gemma3(Settings& file, Json& config);

void add_experts(Settings& file, Json& config);

void add_mrope_sections(Settings& file, Json& config);

// Mistral's queries grow by `beta` with each original context. Without RoPE's section, the family
// would take its own for granted, so this makes one.
void add_query_growth(Settings& file, Json& config, double beta);

void add_granite_multipliers(Settings& file, Json& config);

// Proportional RoPE is stored as divisors of 1, and then ones so large that their pairs stand
// still. Returns the fraction that turns, or nothing for other divisors.
std::optional<double> turning_fraction(const std::vector<float>& divisors);

// A hybrid's layers without attention have no KV heads, and are of the type `other`.
void add_layers_by_kv_heads(Settings& file, Json& config, std::string_view other);

// The converter stores -exp(A_log) as ssm_a.
void undo_decay_rates(TensorEdits& tensors);

// The file has a flag for each layer, or a period whose last layer has full attention.
void add_mixed_windows(Settings& file, Json& config, double window, int usual_period);

// Maps the rows of stacked parts to a tensor that has a share of each part for one head, then for
// the next, and so on.
RowMap from_interleaved(std::int64_t heads, const std::vector<std::int64_t>& shares);

}  // namespace plait::formats::gguf
