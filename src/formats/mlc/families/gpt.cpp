// GPT-2 and GPT-NeoX.
#include "formats/mlc/families/family.h"

namespace plait::formats::mlc {
namespace {

std::int64_t inputs_in_gpt2(const Sizes& sizes, const std::string& module) {
  return module.ends_with("mlp.c_proj") ? sizes("n_inner", 4 * sizes.hidden) : 0;
}

std::int64_t inputs_in_neox(const Sizes& sizes, const std::string& module) {
  return module.ends_with("4h_to_h") ? sizes("intermediate_size") : 0;
}

// transformers interleaves query, key and value head by head. MLC stacks the three whole.
void undo_neox(const Sizes& sizes, TensorEdits& tensors) {
  const std::int64_t head = sizes.head_size;
  const std::int64_t third = sizes.heads * head;
  tensors.reorder_rows("*.query_key_value", 3 * third, [=](std::int64_t row) {
    return row / head % 3 * third + row / (3 * head) * head + row % head;
  });
}

constexpr Family kGptFamilies[] = {
    {.name = "gpt2", .inputs_of = inputs_in_gpt2, .context_key = "n_positions"},
    {.name = "gpt_neox", .undo = undo_neox, .inputs_of = inputs_in_neox},
};

}  // namespace

std::span<const Family> gpt_families() { return kGptFamilies; }

}  // namespace plait::formats::mlc
