#include "models/decoder.h"

#include <fmt/core.h>

namespace plait::models {

program::Activation read_activation(const Config& config, std::string_view key,
                                    std::string_view fallback) {
  const std::string name = config.text(key, fallback);
  if (name == "silu" || name == "swish") return program::Activation::silu;
  if (name == "gelu") return program::Activation::gelu_erf;
  if (name == "gelu_new" || name == "gelu_pytorch_tanh" || name == "gelu_fast") {
    return program::Activation::gelu_tanh;
  }
  config.unsupported(key, "silu, swish, gelu, gelu_new, gelu_pytorch_tanh and gelu_fast");
}

void refuse_if_true(const Config& config, std::string_view key) {
  if (config.flag(key, false)) config.unsupported(key, "false");
}

void refuse_classifiers(const Config& config) {
  for (const std::string& architecture : config.texts("architectures")) {
    if (architecture.ends_with("Classification") || architecture.ends_with("QuestionAnswering") ||
        architecture.ends_with("RewardModel")) {
      config.unsupported("architectures", "models that generate or embed text");
    }
  }
}

ValueId linear(Builder& b, ValueId x, int width, const std::string& name, bool bias) {
  if (!bias) return b.linear(x, width, {name + ".weight"});
  return b.linear(x, width, {name + ".weight"}, program::Tensor{name + ".bias"});
}

ValueId layer_norm(Builder& b, ValueId x, const std::string& name, float epsilon) {
  return b.layer_norm(x, {name + ".weight"}, {name + ".bias"}, epsilon);
}

int implied_head_size(const Config& config, std::string_view heads_key, int heads,
                      int hidden_size) {
  const int size = hidden_size / heads;
  if (hidden_size % heads != 0 || size < kHeadSizeRange.min || size > kHeadSizeRange.max) {
    config.refuse(heads_key,
                  fmt::format("is {}, but must divide the hidden size, {}, into equal "
                              "heads of {} to {}",
                              heads, hidden_size, kHeadSizeRange.min, kHeadSizeRange.max));
  }
  return size;
}

}  // namespace plait::models
