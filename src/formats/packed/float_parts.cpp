#include "formats/packed/float_parts.h"

#include <algorithm>

#include "base/error.h"
#include "base/ignored_names.h"
#include "formats/json_file.h"
#include "formats/packed/nvfp4.h"
#include "formats/packed/scheme.h"
#include "formats/raw_tensor.h"

namespace plait::formats::packed {
namespace {

// These serve engines that quantize activations or the KV cache to the same floats. Any zero point
// is 0, because the config has said that the weights are symmetric.
constexpr std::string_view kUnneededParts[] = {
    "*input_scale",    "*.input_scale_ub", "*.input_global_scale", "*activation_scale",
    "*.output_scale",  "*.q_scale",        "*.prob_scale",         "*.k_proj.k_bias",
    "*.v_proj.v_bias", "*_zero_point"};

bool is_fp8(const StoredTensor& tensor) { return raw_type(tensor).starts_with("F8_"); }

class FloatJoiner {
 public:
  FloatJoiner(Checkpoint& checkpoint, std::optional<Scheme> scheme)
      : checkpoint_(checkpoint), scheme_(std::move(scheme)) {}

  // It may remove tensors that come after `name`.
  void join(const std::string& name, std::shared_ptr<const StoredTensor>& tensor) {
    const auto label = [&] { return fmt::format("{}: {}", checkpoint_.name, text_excerpt(name)); };
    if (raw_type(*tensor) == "U8" && name.ends_with(".weight")) {
      const auto divisor = take(name + "_global_scale");
      const auto global = divisor ? divisor : require(name + "_scale_2");
      tensor = make_nvfp4_matrix(label(),
                                 {tensor, require(name + "_scale"), global, divisor != nullptr});
    } else if (is_fp8(*tensor) && !name.ends_with("_scale")) {
      // Despite its name, the first is multiplied too.
      auto scales = take(name + "_scale_inv");
      if (!scales) scales = take(name + "_weight_scale");
      if (!scales) scales = scheme_ ? require(name + "_scale") : take(name + "_scale");
      if (!scales) return;  // The model was only cast to FP8.
      const std::vector<std::int64_t>& shape = tensor->shape();
      tensor =
          apply_scales(label(), tensor, scales, scheme_->blocks, shape.size() == 3 ? shape[0] : 1);
    }
  }

 private:
  std::shared_ptr<const StoredTensor> take(const std::string& name) {
    auto entry = checkpoint_.tensors.extract(name);
    if (entry && !scheme_) {
      fail(
          "{} has scales such as {}, but neither a quantization_config in config.json nor an "
          "hf_quant_config.json says what they are. Download the whole model.",
          checkpoint_.name, text_excerpt(name));
    }
    return entry ? entry.mapped() : nullptr;
  }

  std::shared_ptr<const StoredTensor> require(const std::string& name) {
    auto tensor = take(name);
    if (!tensor) fail("{} lacks the tensor {}.", checkpoint_.name, text_excerpt(name));
    return tensor;
  }

  Checkpoint& checkpoint_;
  std::optional<Scheme> scheme_;
};

// compressed-tensors calls NVFP4's quants weight_packed.
void rename_packed_weights(Checkpoint& checkpoint) {
  constexpr std::string_view kSuffix = "_packed";
  std::vector<std::string> names;
  for (const auto& [name, tensor] : checkpoint.tensors) {
    if (name.ends_with(".weight_packed")) names.push_back(name);
  }
  for (const std::string& name : names) {
    const std::string plain = name.substr(0, name.size() - kSuffix.size());
    if (checkpoint.tensors.emplace(plain, checkpoint.tensors.at(name)).second) {
      checkpoint.tensors.erase(name);
    }
  }
}

}  // namespace

Checkpoint join_float_parts(Checkpoint checkpoint, const ModelFiles& files) {
  // NVFP4 has FP8 scales.
  const auto holds_fp8 = [](const auto& entry) { return is_fp8(*entry.second); };
  if (std::ranges::none_of(checkpoint.tensors, holds_fp8)) return checkpoint;
  rename_packed_weights(checkpoint);
  FloatJoiner joiner(checkpoint, find_scheme(read_model_config(files)));
  for (auto& [name, tensor] : checkpoint.tensors) joiner.join(name, tensor);
  std::erase_if(checkpoint.tensors, [](const auto& entry) {
    return std::ranges::any_of(kUnneededParts, [&](std::string_view pattern) {
      return matches_wildcard(pattern, entry.first);
    });
  });
  return checkpoint;
}

}  // namespace plait::formats::packed
