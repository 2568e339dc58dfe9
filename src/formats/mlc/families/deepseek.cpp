// DeepSeek V2 and V3.
#include "base/json.h"
#include "formats/mlc/families/family.h"

namespace plait::formats::mlc {
namespace {

constexpr Rename kDeepSeekRenames[] = {{".mlp.e_score", ".mlp.gate.e_score"}};

// A 0 here is no missing size.
void finish_deepseek(const Config& /*file*/, Json& config) {
  if (!config.contains("first_k_dense_replace")) config["first_k_dense_replace"] = 0;
}

std::int64_t latent_inputs_of(const Sizes& sizes, const std::string& module) {
  if (module.ends_with(".q_b_proj")) return sizes("q_lora_rank");
  if (module.ends_with(".kv_b_proj")) return sizes("kv_lora_rank");
  return module.ends_with(".o_proj") ? sizes.heads * sizes("v_head_dim") : 0;
}

// w_uk and w_uv are kv_b_proj again, by heads.
constexpr Family deepseek_named(std::string_view name) {
  return {.name = name,
          .undo = unstack_mlps,
          .renames = kDeepSeekRenames,
          .finish = finish_deepseek,
          .inputs_of = latent_inputs_of,
          .repeated = ".self_attn.w_u"};
}

constexpr Family kDeepSeekFamilies[] = {deepseek_named("deepseek_v2"),
                                        deepseek_named("deepseek_v3")};

}  // namespace

std::span<const Family> deepseek_families() { return kDeepSeekFamilies; }

}  // namespace plait::formats::mlc
