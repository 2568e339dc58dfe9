#include "models/blocks/delta_net.h"

#include <fmt/core.h>

namespace plait::models {

ValueId DeltaNet::operator()(Builder& b, ValueId x, const Layer& layer) const {
  const std::string at = layer / "linear_attn.";
  const int key_width = shape.key_heads * shape.key_size;
  const int value_width = shape.value_heads * shape.value_size;
  const int total = 2 * key_width + value_width;
  const auto convolved = [&](int first, int width) {
    const ValueId projected = b.linear(
        x, width, {.name = at + "in_proj_qkv.weight", .first_row = first, .total_rows = total});
    const program::Tensor filters{.name = at + "conv1d.weight",
                                  .first_row = first * kernel_size,
                                  .total_rows = total * kernel_size,
                                  .filter_taps = kernel_size};
    return b.activate(b.convolve(projected, filters), activation);
  };
  const ValueId query = convolved(0, key_width);
  const ValueId key = convolved(key_width, key_width);
  const ValueId value = convolved(2 * key_width, value_width);
  // The next two matrices are tiny, and their quantization errors would build up in the state.
  const auto unquantized = [&](const char* name) {
    return program::Tensor{.name = at + name, .stays_float = true};
  };
  const ValueId dt = b.linear(x, shape.value_heads, unquantized("in_proj_a.weight"),
                              program::Tensor{at + "dt_bias"});
  const ValueId beta = b.linear(x, shape.value_heads, unquantized("in_proj_b.weight"));
  const ValueId gate = linear(b, x, value_width, at + "in_proj_z", false);

  ValueId h = b.delta_rule(query, key, value, dt, beta, {at + "A_log"}, shape);
  h = norm.per_head(b, h, shape.value_size, at + "norm");
  h = b.multiply(h, b.activate(gate, program::Activation::silu));
  return linear(b, h, b.width(x), at + "out_proj", false);
}

DeltaNet read_delta_net(const Config& config) {
  constexpr Config::Range kSizeRange{1, program::LinearAttention::kMaxHeadSize};
  const program::LinearAttention::Shape shape{
      .key_heads = config.integer("linear_num_key_heads", kHeadsRange, 16),
      .value_heads = config.integer("linear_num_value_heads", kHeadsRange, 32),
      .key_size = config.integer("linear_key_head_dim", kSizeRange, 128),
      .value_size = config.integer("linear_value_head_dim", kSizeRange, 128)};
  if (shape.value_heads % shape.key_heads != 0) {
    config.refuse("linear_num_key_heads",
                  fmt::format("is {}, but must divide linear_num_value_heads, {}", shape.key_heads,
                              shape.value_heads));
  }
  // Unlike the model's other norms, this one multiplies by its weight and not by 1 + weight.
  return {shape, config.integer("linear_conv_kernel_dim", {1, program::Convolve::kMaxTaps}, 4),
          read_activation(config, "hidden_act", "silu"), read_rms_norm(config)};
}

}  // namespace plait::models
