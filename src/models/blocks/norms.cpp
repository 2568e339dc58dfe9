#include "models/blocks/norms.h"

namespace plait::models {

ValueId RmsNorm::operator()(Builder& b, ValueId x, const std::string& module) const {
  return b.rms_norm(x, {.name = module + ".weight", .addend = gain_addend}, epsilon);
}

ValueId RmsNorm::per_head(Builder& b, ValueId x, int head_size, const std::string& module) const {
  return b.rms_norm_heads(x, head_size, {.name = module + ".weight", .addend = gain_addend},
                          epsilon);
}

RmsNorm read_rms_norm(const Config& config, float gain_addend) {
  return {static_cast<float>(config.number("rms_norm_eps", kEpsilonRange, 1e-6)), gain_addend};
}

ValueId LayerNorm::operator()(Builder& b, ValueId x, const std::string& module) const {
  return per_head(b, x, b.width(x), module);
}

ValueId LayerNorm::per_head(Builder& b, ValueId x, int head_size, const std::string& module) const {
  return b.normalize(x, program::Norm::Kind::layer, head_size, epsilon,
                     program::Tensor{.name = module + ".weight", .addend = gain_addend},
                     has_bias ? std::optional(program::Tensor{module + ".bias"}) : std::nullopt);
}

ValueId LayerNorm::per_head_apart(Builder& b, ValueId x, int head_size,
                                  const std::string& module) const {
  return b.affine(b.normalize(x, program::Norm::Kind::layer, head_size, epsilon),
                  program::Tensor{module + ".weight"});
}

LayerNorm read_layer_norm(const Config& config, std::string_view key, double default_epsilon) {
  return {static_cast<float>(config.number(key, kEpsilonRange, default_epsilon))};
}

}  // namespace plait::models
