#include "models/blocks/mlp.h"

namespace plait::models {

ValueId GatedMlp::operator()(Builder& b, ValueId x, const Layer& layer) const {
  const ValueId gate = linear(b, x, inner_size, layer / module + ".gate_proj", bias);
  const ValueId up = linear(b, x, inner_size, layer / module + ".up_proj", bias);
  const ValueId inner = b.multiply(b.activate(gate, activation), up);
  return linear(b, inner, b.width(x), layer / module + ".down_proj", bias);
}

ValueId PlainMlp::operator()(Builder& b, ValueId x, const Layer& layer) const {
  const ValueId up = linear(b, x, inner_size, layer / module + ".up_proj", bias);
  return linear(b, b.activate(up, activation), b.width(x), layer / module + ".down_proj", bias);
}

GatedMlp read_gated_mlp(const Config& config, std::string_view activation_key,
                        std::string_view default_activation) {
  return {config.integer("intermediate_size", kFeedForwardRange),
          read_activation(config, activation_key, default_activation)};
}

GatedMlp read_gated_mlp_with_bias(const Config& config) {
  GatedMlp mlp = read_gated_mlp(config);
  mlp.bias = config.flag("mlp_bias", false);
  return mlp;
}

}  // namespace plait::models
