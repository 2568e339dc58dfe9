#include "formats/gguf/architectures.h"

namespace plait::formats::gguf {
namespace {

constexpr Setting kLlamaSettings[] = {
    {"context_length", "max_position_embeddings"},
    {"embedding_length", "hidden_size"},
    {"feed_forward_length", "intermediate_size"},
    {"block_count", "num_hidden_layers"},
    {"attention.head_count", "num_attention_heads"},
    {"attention.layer_norm_rms_epsilon", "rms_norm_eps"},
    {"attention.head_count_kv", "num_key_value_heads", false},
    {"attention.key_length", "head_dim", false},
    {"rope.freq_base", "rope_theta", false},
};

constexpr TensorName kLlamaTensors[] = {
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

constexpr Setting kGpt2Settings[] = {
    {"context_length", "n_positions"},  {"embedding_length", "n_embd"},
    {"feed_forward_length", "n_inner"}, {"block_count", "n_layer"},
    {"attention.head_count", "n_head"}, {"attention.layer_norm_epsilon", "layer_norm_epsilon"},
};

constexpr TensorName kGpt2Tensors[] = {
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

constexpr Architecture kArchitectures[] = {
    {.name = "gpt2", .settings = kGpt2Settings, .tensors = kGpt2Tensors, .has_rope = false},
    {.name = "llama",
     .settings = kLlamaSettings,
     .tensors = kLlamaTensors,
     .interleaves_heads = true},
    {.name = "qwen2", .settings = kLlamaSettings, .tensors = kLlamaTensors},
};

}  // namespace

const Architecture& find_architecture(const Config& metadata) {
  const std::string name = metadata.text("general.architecture");
  std::string known;
  for (const Architecture& architecture : kArchitectures) {
    if (architecture.name == name) return architecture;
    known.append(known.empty() ? "" : ", ").append(architecture.name);
  }
  metadata.unsupported("general.architecture", known);
}

}  // namespace plait::formats::gguf
