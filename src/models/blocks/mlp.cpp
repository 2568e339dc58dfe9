#include "models/blocks/mlp.h"

namespace plait::models {

ValueId GatedMlp::operator()(Builder& b, ValueId x, const Layer& layer) const {
  const std::string at = layer / module + ".";
  const std::vector<ValueId> gate_up =
      names.gate == names.up ? stacked_linear(b, x, {inner_size, inner_size}, at + names.gate, bias)
                             : std::vector{linear(b, x, inner_size, at + names.gate, bias),
                                           linear(b, x, inner_size, at + names.up, bias)};
  const ValueId inner = b.multiply(b.activate(gate_up[0], activation), gate_up[1]);
  return linear(b, inner, b.width(x), at + names.down, bias);
}

ValueId PlainMlp::operator()(Builder& b, ValueId x, const Layer& layer) const {
  const std::string at = layer / module + ".";
  const ValueId up = linear(b, x, inner_size, at + names.up, bias);
  return linear(b, b.activate(up, activation), b.width(x), at + names.down, bias);
}

GatedMlp read_gated_mlp(const Config& config, std::string_view activation_key,
                        std::string_view default_activation) {
  return {config.integer("intermediate_size", kFeedForwardRange),
          read_activation(config, activation_key, default_activation)};
}

PlainMlp read_plain_mlp(const Config& config, const std::string& up, const std::string& down,
                        std::string_view activation_key) {
  return {.inner_size = config.integer("intermediate_size", kFeedForwardRange,
                                       4 * config.integer("hidden_size", kHiddenRange)),
          .activation = read_activation(config, activation_key, "gelu_new"),
          .bias = true,
          .names = {.up = up, .down = down}};
}

GatedMlp read_gated_mlp_with_bias(const Config& config) {
  GatedMlp mlp = read_gated_mlp(config);
  mlp.bias = config.flag("mlp_bias", false);
  return mlp;
}

}  // namespace plait::models
