#include "models/blocks/mamba.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <optional>

namespace plait::models {

ValueId Mamba2::operator()(Builder& b, ValueId x, const Layer& layer) const {
  const std::string at = layer / module + ".";
  const int heads = shape.value_heads;
  const int inner = heads * shape.value_size;
  const int keys = shape.key_heads * shape.key_size;
  const int filtered = inner + 2 * keys;
  // in_proj stacks the gate, the three parts that are convolved, and dt.
  const auto rows = [&](const char* name, int first) {
    return program::Tensor{
        .name = at + name, .first_row = first, .total_rows = inner + filtered + heads};
  };
  const auto biases = [&](int first) {
    return bias ? std::optional(rows("in_proj.bias", first)) : std::nullopt;
  };
  const auto project = [&](int first, int width) {
    return b.linear(x, width, rows("in_proj.weight", first), biases(first));
  };
  const auto convolved = [&](int first, int width) {
    const ValueId projected = project(inner + first, width);
    return b.activate(convolution(b, projected, at + "conv1d", first, filtered), activation);
  };
  const ValueId gate = b.activate(project(0, inner), program::Activation::silu);
  const ValueId value = convolved(0, inner);
  const ValueId key = convolved(inner, keys);
  const ValueId query = convolved(inner + keys, keys);

  // These rows are few, and their quantization errors would build up in the state.
  program::Tensor dt_rows = rows("in_proj.weight", inner + filtered);
  dt_rows.stays_float = true;
  const program::Tensor dt_bias{at + "dt_bias"};
  ValueId dt = b.linear(x, heads, dt_rows, biases(inner + filtered).value_or(dt_bias));
  if (bias) dt = b.affine(dt, {}, dt_bias);

  ValueId h = b.selective_scan(query, key, value, dt, {at + "A_log"}, {at + "D"}, shape, limits);
  h = b.multiply(h, gate);
  const program::Tensor gain{at + "norm.weight"};
  if (shape.key_heads == 1) {
    h = b.rms_norm(h, gain, epsilon);
  } else {
    h = b.affine(b.normalize(h, program::Norm::Kind::rms, inner / shape.key_heads, epsilon), gain);
  }
  return linear(b, h, b.width(x), at + "out_proj", bias);
}

int read_mamba_groups(const Config& config, std::string_view key, int heads) {
  const int groups = config.integer(key, kHeadsRange);
  if (heads % groups != 0) {
    config.refuse(key, fmt::format("is {}, but must divide Mamba's {} heads", groups, heads));
  }
  return groups;
}

program::LinearAttention::StepLimits read_step_limits(const Config& config, std::string_view key) {
  constexpr float kNoLimit = std::numeric_limits<float>::max();
  if (!config.has(key)) return {0, kNoLimit};
  const auto limits = config.numbers(key, {0, std::numeric_limits<double>::infinity()});
  if (limits.size() != 2 || limits[0] > std::min<double>(limits[1], kNoLimit)) {
    config.refuse(key, "must list a lower limit and then an upper one");
  }
  return {static_cast<float>(limits[0]), static_cast<float>(std::min<double>(limits[1], kNoLimit))};
}

}  // namespace plait::models
