#include "models/blocks/delta_net.h"

#include <fmt/core.h>

namespace plait::models {

namespace {

// Where the rows of each projection are stored.
struct DeltaNetTensors {
  program::Tensor query;
  program::Tensor key;
  program::Tensor value;
  program::Tensor gate;
  program::Tensor beta;
  program::Tensor dt;
};

DeltaNetTensors stored_apart(const std::string& at, int key_width, int value_width) {
  const auto rows = [&](int first) {
    return program::Tensor{.name = at + "in_proj_qkv.weight",
                           .first_row = first,
                           .total_rows = 2 * key_width + value_width};
  };
  return {rows(0),
          rows(key_width),
          rows(2 * key_width),
          {at + "in_proj_z.weight"},
          {at + "in_proj_b.weight"},
          {at + "in_proj_a.weight"}};
}

// Each key head's rows are followed by those of the value heads that it serves.
DeltaNetTensors stored_by_key_head(const std::string& at,
                                   const program::LinearAttention::Shape& shape) {
  const int served = shape.value_heads / shape.key_heads;
  const int keys = shape.key_size;
  const int values = served * shape.value_size;
  const auto rows = [&](const char* name, int first, int count, int period) {
    return program::Tensor{.name = at + name,
                           .first_row = first,
                           .total_rows = period * shape.key_heads,
                           .interleave_rows = count};
  };
  const auto of_qkvz = [&](int first, int count) {
    return rows("in_proj_qkvz.weight", first, count, 2 * (keys + values));
  };
  return {of_qkvz(0, keys),
          of_qkvz(keys, keys),
          of_qkvz(2 * keys, values),
          of_qkvz(2 * keys + values, values),
          rows("in_proj_ba.weight", 0, served, 2 * served),
          rows("in_proj_ba.weight", served, served, 2 * served)};
}

// The first value head of every key head, then the second of each, and so on.
std::vector<int> tiled_order(const program::LinearAttention::Shape& shape) {
  const int served = shape.value_heads / shape.key_heads;
  std::vector<int> order;
  for (int tiled = 0; tiled < shape.value_heads; ++tiled) {
    const int head = tiled % shape.key_heads * served + tiled / shape.key_heads;
    for (int at = 0; at < shape.value_size; ++at) order.push_back(head * shape.value_size + at);
  }
  return order;
}

}  // namespace

ValueId DeltaNet::operator()(Builder& b, ValueId x, const Layer& layer) const {
  const std::string at = layer / "linear_attn.";
  const int key_width = shape.key_heads * shape.key_size;
  const int value_width = shape.value_heads * shape.value_size;
  DeltaNetTensors tensors =
      is_interleaved ? stored_by_key_head(at, shape) : stored_apart(at, key_width, value_width);
  const auto convolved = [&](const program::Tensor& weight, int first, int width) {
    const ValueId projected = b.linear(x, width, weight);
    const program::Tensor filters{.name = at + "conv1d.weight",
                                  .first_row = first * kernel_size,
                                  .total_rows = (2 * key_width + value_width) * kernel_size,
                                  .filter_taps = kernel_size};
    return b.activate(b.convolve(projected, filters), activation);
  };
  const ValueId query = convolved(tensors.query, 0, key_width);
  const ValueId key = convolved(tensors.key, key_width, key_width);
  const ValueId value = convolved(tensors.value, 2 * key_width, value_width);
  // These two matrices are tiny, and their quantization errors would build up in the state.
  tensors.dt.stays_float = tensors.beta.stays_float = true;
  const ValueId dt = b.linear(x, shape.value_heads, tensors.dt, program::Tensor{at + "dt_bias"});
  const ValueId beta = b.linear(x, shape.value_heads, tensors.beta);
  const ValueId gate = b.linear(x, value_width, tensors.gate);

  ValueId h = b.delta_rule(query, key, value, dt, beta, {at + "A_log"}, shape);
  h = norm.per_head(b, h, shape.value_size, at + "norm");
  h = b.multiply(h, b.activate(gate, output_gate));
  if (!has_tiled_output) return linear(b, h, b.width(x), at + "out_proj", false);
  return linear(b, b.gather(h, tiled_order(shape)), b.width(x), at + "tiled_out_proj", false);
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
          read_activation(config, "hidden_act", "silu"), read_rms_norm(config),
          config.flag("linear_tiled_output", false)};
}

}  // namespace plait::models
