#include "formats/mlc/families/family.h"

#include <fmt/core.h>

#include "formats/experts.h"

namespace plait::formats::mlc {
namespace {

std::int64_t expert_size(const Sizes& sizes) {
  return sizes(sizes.config.has("moe_intermediate_size") ? "moe_intermediate_size"
                                                         : "intermediate_size");
}

// Returns the intermediate size of the MLP that `module` is in.
std::int64_t inner_size(const Sizes& sizes, const std::string& module) {
  if (module.find(".mlp.shared_expert.") != module.npos)
    return sizes("shared_expert_intermediate_size");
  if (module.find(".shared_experts.") != module.npos)
    return sizes("n_shared_experts") * expert_size(sizes);
  return module.find(".moe_") != module.npos ? expert_size(sizes) : sizes("intermediate_size");
}

// `parts` are modules beside the one that the tensor `name` is of.
void split_beside(const Sizes& sizes, TensorEdits& tensors, const std::string& name,
                  const std::vector<TensorEdits::Part>& parts) {
  const std::string parent = name.substr(0, name.rfind('.', name.rfind('.') - 1) + 1);
  const bool is_of_experts = name.find(".moe_") != name.npos;
  const int count = is_of_experts ? sizes.experts() : 1;
  std::vector<TensorEdits::Part> all;
  for (int expert = 0; expert < count; ++expert) {
    const std::string prefix =
        is_of_experts ? fmt::format("{}experts.{}.", parent, expert) : parent;
    for (const TensorEdits::Part& part : parts) all.push_back({prefix + part.module, part.rows});
  }
  tensors.split(name, all);
}

}  // namespace

Sizes::Sizes(const Config& model)
    : config(model),
      hidden((*this)(model.has("n_embd") ? "n_embd" : "hidden_size")),
      heads((*this)(model.has("n_head") ? "n_head" : "num_attention_heads")),
      head_size((*this)("head_dim", hidden / heads)) {}

std::int64_t Sizes::operator()(std::string_view key, std::optional<std::int64_t> fallback) const {
  return fallback && !config.has(key) ? *fallback : config.integer(key, {1, 1 << 18});
}

int Sizes::experts() const {
  for (const char* key : {"num_experts", "n_routed_experts"}) {
    if (config.has(key)) return config.integer(key, {1, kMaxExperts});
  }
  return config.integer("num_local_experts", {1, kMaxExperts});
}

void unstack_projections(const Sizes& sizes, TensorEdits& tensors) {
  const std::int64_t keys = sizes("num_key_value_heads", sizes.heads) * sizes.head_size;
  for (const std::string& name : tensors.matching("*.qkv_proj")) {
    split_beside(sizes, tensors, name,
                 {{"q_proj", sizes.heads * sizes.head_size}, {"k_proj", keys}, {"v_proj", keys}});
  }
  unstack_mlps(sizes, tensors);
}

void unstack_mlps(const Sizes& sizes, TensorEdits& tensors) {
  for (const std::string& name : tensors.matching("*gate_up_proj")) {
    const std::int64_t size = inner_size(sizes, name);
    split_beside(sizes, tensors, name, {{"gate_proj", size}, {"up_proj", size}});
  }
  for (const std::string& name : tensors.matching("*.moe_down_proj")) {
    split_beside(sizes, tensors, name, {{"down_proj", sizes.hidden}});
  }
}

std::int64_t usual_inputs_of(const Sizes& sizes, const std::string& module) {
  if (module.ends_with("down_proj")) return inner_size(sizes, module);
  return module.ends_with(".o_proj") ? sizes.heads * sizes.head_size : sizes.hidden;
}

int stated_window(const Config& file) {
  return file.integer("sliding_window_size", {-1, 1 << 24}, -1);
}

}  // namespace plait::formats::mlc
