// RWKV 5 and 6.
#include <algorithm>
#include <limits>

#include "base/json.h"
#include "base/math.h"
#include "formats/mlc/families/family.h"

namespace plait::formats::mlc {
namespace {

constexpr Rename kRwkvRenames[] = {{"model.", "rwkv."}};

void finish_rwkv(const Config& file, Json& config) {
  const Config model = file.section("model_config").value();
  const int width = model.integer("hidden_size", {1, 1 << 16});
  const int head_size = model.integer("head_size", {1, 1.0 * width}, 64);
  config["num_attention_heads"] = width / head_size;
  config["weights_halved_every"] = model.integer("rescale_every", {0, 1 << 16}, 0);
  if (config["model_type"] != "rwkv6") return;
  // MLC's RWKV 6 has these sizes, whatever its config says.
  config["intermediate_size"] = width / 2 * 7;
  if (width != 4096) config["time_decay_extra_dim"] = head_size;
}

// MLC stores the decay itself, exp(-exp(x)), which may have been rounded to 0 or to 1.
void undo_rwkv5(const Sizes& /*sizes*/, TensorEdits& tensors) {
  tensors.change_values("*.time_decay", [](float decay) {
    constexpr double kLeast = std::numeric_limits<float>::min();
    return static_cast<float>(
        math::log(std::max(kLeast, -math::log(std::max(kLeast, 1.0 * decay)))));
  });
}

void undo_rwkv6(const Sizes& sizes, TensorEdits& tensors) {
  constexpr int kBlends = 5;
  tensors.reshape("*.time_maa_w2", {kBlends, -1, sizes.hidden});
}

std::int64_t inputs_in_rwkv(const Sizes& sizes, const std::string& module) {
  return module.ends_with("feed_forward.value") ? sizes("intermediate_size") : 0;
}

constexpr Family kRwkvFamilies[] = {
    {"rwkv5", undo_rwkv5, kRwkvRenames, finish_rwkv, inputs_in_rwkv},
    {"rwkv6", undo_rwkv6, kRwkvRenames, finish_rwkv, inputs_in_rwkv},
};

}  // namespace

std::span<const Family> rwkv_families() { return kRwkvFamilies; }

}  // namespace plait::formats::mlc
