// Qwen.
#include "formats/mlc/families/family.h"

namespace plait::formats::mlc {
namespace {

constexpr Rename kQwenRenames[] = {{"self_attn.c_attn", "self_attn.qkv_proj"}};

constexpr Rename kQwen35Renames[] = {{".conv1d_weight", ".conv1d.weight"}};

// The queries have their gates with them, and MLC has added the 1 to the gains that leave it out.
void undo_qwen3_5(const Sizes& sizes, TensorEdits& tensors) {
  const std::int64_t keys = sizes("num_key_value_heads") * sizes.head_size;
  tensors.split("model.layers.#.self_attn.c_attn",
                {{"model.layers.#.self_attn.q_proj", 2 * sizes.heads * sizes.head_size},
                 {"model.layers.#.self_attn.k_proj", keys},
                 {"model.layers.#.self_attn.v_proj", keys}});
  unstack_mlps(sizes, tensors);
  tensors.reshape("*.conv1d", {-1, 1, sizes("linear_conv_kernel_dim", 4)});
  for (const char* norm : {"*_layernorm", "*_norm", "model.norm"}) {
    tensors.change_values(norm, [](float gain) { return gain - 1; });
  }
}

std::int64_t inputs_in_qwen3_5(const Sizes& sizes, const std::string& module) {
  if (!module.ends_with(".out_proj")) return 0;
  return sizes("linear_num_value_heads") * sizes("linear_value_head_dim");
}

constexpr Family kQwenFamilies[] = {
    {"qwen2", unstack_projections, kQwenRenames},
    {"qwen2_moe", unstack_projections, kQwenRenames},
    {"qwen3", unstack_projections, kQwenRenames},
    {"qwen3_5", undo_qwen3_5, kQwen35Renames, nullptr, inputs_in_qwen3_5},
    {"qwen3_5_text", undo_qwen3_5, kQwen35Renames, nullptr, inputs_in_qwen3_5},
    {"qwen3_moe", unstack_projections, kQwenRenames},
};

}  // namespace

std::span<const Family> qwen_families() { return kQwenFamilies; }

}  // namespace plait::formats::mlc
