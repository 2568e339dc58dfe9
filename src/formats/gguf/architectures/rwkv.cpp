// RWKV 6. The converter has no RWKV 5.
#include "base/json.h"
#include "formats/gguf/architectures/common.h"

namespace plait::formats::gguf {
namespace {

constexpr Setting kRwkvSettings[] = {
    {"context_length", "max_position_embeddings"},
    {"embedding_length", "hidden_size"},
    {"feed_forward_length", "intermediate_size"},
    {"block_count", "num_hidden_layers"},
    {"attention.layer_norm_epsilon", "layer_norm_epsilon"},
    {"wkv.head_size", "head_size"},
    {"time_mix_extra_dim", "time_mix_extra_dim"},
    {"time_decay_extra_dim", "time_decay_extra_dim"},
    {"rescale_every_n_layers", "weights_halved_every", false},
};

constexpr TensorName kRwkvTensors[] = {
    {"token_embd", "rwkv.embeddings"},
    {"token_embd_norm", "rwkv.blocks.0.pre_ln"},
    {"blk.#.attn_norm", "rwkv.blocks.#.ln1"},
    {"blk.#.attn_norm_2", "rwkv.blocks.#.ln2"},
    {"blk.#.time_mix_lerp_x.weight", "rwkv.blocks.#.attention.time_maa_x"},
    {"blk.#.time_mix_lerp_w.weight", "rwkv.blocks.#.attention.time_maa_w"},
    {"blk.#.time_mix_lerp_k.weight", "rwkv.blocks.#.attention.time_maa_k"},
    {"blk.#.time_mix_lerp_v.weight", "rwkv.blocks.#.attention.time_maa_v"},
    {"blk.#.time_mix_lerp_r.weight", "rwkv.blocks.#.attention.time_maa_r"},
    {"blk.#.time_mix_lerp_g.weight", "rwkv.blocks.#.attention.time_maa_g"},
    {"blk.#.time_mix_w1.weight", "rwkv.blocks.#.attention.time_maa_w1"},
    {"blk.#.time_mix_w2.weight", "rwkv.blocks.#.attention.time_maa_w2"},
    {"blk.#.time_mix_decay.weight", "rwkv.blocks.#.attention.time_decay"},
    {"blk.#.time_mix_decay_w1.weight", "rwkv.blocks.#.attention.time_decay_w1"},
    {"blk.#.time_mix_decay_w2.weight", "rwkv.blocks.#.attention.time_decay_w2"},
    {"blk.#.time_mix_first.weight", "rwkv.blocks.#.attention.time_faaaa"},
    {"blk.#.time_mix_key", "rwkv.blocks.#.attention.key"},
    {"blk.#.time_mix_value", "rwkv.blocks.#.attention.value"},
    {"blk.#.time_mix_receptance", "rwkv.blocks.#.attention.receptance"},
    {"blk.#.time_mix_gate", "rwkv.blocks.#.attention.gate"},
    {"blk.#.time_mix_output", "rwkv.blocks.#.attention.output"},
    {"blk.#.time_mix_ln", "rwkv.blocks.#.attention.ln_x"},
    {"blk.#.channel_mix_lerp_k.weight", "rwkv.blocks.#.feed_forward.time_maa_k"},
    {"blk.#.channel_mix_lerp_r.weight", "rwkv.blocks.#.feed_forward.time_maa_r"},
    {"blk.#.channel_mix_key", "rwkv.blocks.#.feed_forward.key"},
    {"blk.#.channel_mix_value", "rwkv.blocks.#.feed_forward.value"},
    {"blk.#.channel_mix_receptance", "rwkv.blocks.#.feed_forward.receptance"},
    {"output_norm", "rwkv.ln_out"},
    {"output", "head"},
};

void finish_rwkv6(Settings& file, Json& /*config*/) { file.require("attention.head_count", 0); }

void undo_rwkv6(Settings& file, TensorEdits& tensors) {
  const std::int64_t width = file.count("embedding_length");
  std::vector<TensorEdits::Part> shares;
  for (const char part : std::string_view("wkvrg")) {
    shares.push_back({std::string("blk.#.time_mix_lerp_") + part, width});
  }
  tensors.reshape("blk.#.time_mix_lerp_fused", {-1});
  tensors.split("blk.#.time_mix_lerp_fused", shares);
  tensors.reshape("blk.#.time_mix_w2", {std::ssize(shares) * width, -1});
}

constexpr Architecture kRwkvArchitectures[] = {
    {"rwkv6", "rwkv6", Rope::none, kRwkvSettings, {kRwkvTensors}, finish_rwkv6, undo_rwkv6},
};

}  // namespace

std::span<const Architecture> rwkv_architectures() { return kRwkvArchitectures; }

}  // namespace plait::formats::gguf
