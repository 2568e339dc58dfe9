#include "models/delta_net.h"

#include <fmt/core.h>

namespace plait::models {
namespace {

constexpr Config::Range kSizeRange{1, program::DeltaRule::kMaxHeadSize};

}  // namespace

DeltaNet::DeltaNet(const Config& config)
    : shape_{.key_heads = config.integer("linear_num_key_heads", kHeadsRange, 16),
             .value_heads = config.integer("linear_num_value_heads", kHeadsRange, 32),
             .key_size = config.integer("linear_key_head_dim", kSizeRange, 128),
             .value_size = config.integer("linear_value_head_dim", kSizeRange, 128)},
      taps_(config.integer("linear_conv_kernel_dim", {1, program::Convolve::kMaxTaps}, 4)),
      activation_(read_activation(config, "hidden_act", "silu")),
      epsilon_(static_cast<float>(config.number("rms_norm_eps", kEpsilonRange, 1e-6))) {
  if (shape_.value_heads % shape_.key_heads != 0) {
    config.refuse("linear_num_key_heads",
                  fmt::format("is {}, but must divide linear_num_value_heads, {}", shape_.key_heads,
                              shape_.value_heads));
  }
}

ValueId DeltaNet::operator()(Builder& b, ValueId x, const std::string& layer_prefix) const {
  const std::string at = layer_prefix + "linear_attn.";
  const int key_width = shape_.key_heads * shape_.key_size;
  const int value_width = shape_.value_heads * shape_.value_size;
  const int total = 2 * key_width + value_width;
  const auto convolved = [&](int first, int width) {
    const ValueId projected = b.linear(
        x, width, {.name = at + "in_proj_qkv.weight", .first_row = first, .total_rows = total});
    const program::Tensor filters{.name = at + "conv1d.weight",
                                  .first_row = first * taps_,
                                  .total_rows = total * taps_,
                                  .filter_taps = taps_};
    return b.activate(b.convolve(projected, filters), activation_);
  };
  const ValueId query = convolved(0, key_width);
  const ValueId key = convolved(key_width, key_width);
  const ValueId value = convolved(2 * key_width, value_width);
  // These two are tiny, and their errors would build up in the state.
  const auto unrounded = [&](const char* name) {
    return program::Tensor{.name = at + name, .stays_float = true};
  };
  const ValueId dt = b.linear(x, shape_.value_heads, unrounded("in_proj_a.weight"),
                              program::Tensor{at + "dt_bias"});
  const ValueId beta = b.linear(x, shape_.value_heads, unrounded("in_proj_b.weight"));
  const ValueId gate = linear(b, x, value_width, at + "in_proj_z", false);

  const ValueId recalled = b.delta_rule(query, key, value, dt, beta, {at + "A_log"}, shape_);
  // Unlike the model's other gains, this one is stored as it is.
  const ValueId normed =
      b.rms_norm_heads(recalled, shape_.value_size, {at + "norm.weight"}, epsilon_);
  const ValueId gated = b.multiply(normed, b.activate(gate, program::Activation::silu));
  return linear(b, gated, b.width(x), at + "out_proj", false);
}

}  // namespace plait::models
