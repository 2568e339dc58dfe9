#include "models/blocks/block.h"

#include <fmt/core.h>

#include <numeric>

namespace plait::models {

Layer::Layer(std::string_view prefix, int number)
    : index(number), name(fmt::format("{}{}", prefix, number)) {}

std::string Layer::operator/(std::string_view module) const {
  return fmt::format("{}.{}", name, module);
}

ValueId linear(Builder& b, ValueId x, int width, const std::string& module, bool bias) {
  if (!bias) return b.linear(x, width, {module + ".weight"});
  return b.linear(x, width, {module + ".weight"}, program::Tensor{module + ".bias"});
}

std::vector<ValueId> stacked_linear(Builder& b, ValueId x, const std::vector<int>& widths,
                                    const std::string& module, bool bias, int turns) {
  const int total = std::reduce(widths.begin(), widths.end());
  int first = 0;
  std::vector<ValueId> results;
  for (const int width : widths) {
    const auto rows = [&](const char* suffix) {
      return program::Tensor{.name = module + suffix,
                             .first_row = first,
                             .total_rows = total,
                             .interleave_rows = turns > 1 ? width / turns : 0};
    };
    results.push_back(
        b.linear(x, width, rows(".weight"), bias ? std::optional(rows(".bias")) : std::nullopt));
    first += width / turns;
  }
  return results;
}

Config with_usual_names(const Config& config, const std::vector<Alias>& aliases) {
  Config result = config;
  for (const auto& [usual, own, range] : aliases) {
    if (!config.has(own)) continue;
    result = result.with_defaults(fmt::format(R"({{"{}": {}}})", usual, config.number(own, range)));
  }
  return result;
}

Config with_gpt_names(const Config& config) {
  const Config plain = config.with_values(R"({
      "head_dim": null, "rope_theta": null, "rope_scaling": null, "rope_parameters": null})");
  return with_usual_names(plain, {{"hidden_size", "n_embd", kHiddenRange},
                                  {"intermediate_size", "n_inner", kFeedForwardRange},
                                  {"max_position_embeddings", "n_positions", kContextRange},
                                  {"num_attention_heads", "n_head", kHeadsRange},
                                  {"num_hidden_layers", "n_layer", kLayersRange}});
}

program::Activation read_activation(const Config& config, std::string_view key,
                                    std::string_view fallback) {
  const std::string name = config.text(key, fallback);
  if (name == "silu" || name == "swish") return program::Activation::silu;
  if (name == "gelu") return program::Activation::gelu_erf;
  if (name == "gelu_new" || name == "gelu_pytorch_tanh" || name == "gelu_fast") {
    return program::Activation::gelu_tanh;
  }
  if (name == "relu") return program::Activation::relu;
  if (name == "relu2") return program::Activation::relu_squared;
  config.unsupported(key,
                     "silu, swish, gelu, gelu_new, gelu_pytorch_tanh, gelu_fast, relu and relu2");
}

void refuse_if_true(const Config& config, std::string_view key) {
  if (config.flag(key, false)) config.unsupported(key, "false");
}

}  // namespace plait::models
