// Qwen.
#include "base/json.h"
#include "formats/mlc/families/family.h"

namespace plait::formats::mlc {
namespace {

constexpr Rename kQwenRenames[] = {{"self_attn.c_attn", "self_attn.qkv_proj"}};

constexpr Family kQwenFamilies[] = {
    {"qwen2", unstack_projections, kQwenRenames},
    {"qwen2_moe", unstack_projections, kQwenRenames},
    {"qwen3", unstack_projections, kQwenRenames},
    {"qwen3_moe", unstack_projections, kQwenRenames},
};

}  // namespace

std::span<const Family> qwen_families() { return kQwenFamilies; }

}  // namespace plait::formats::mlc
