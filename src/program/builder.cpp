#include "program/builder.h"

#include <algorithm>
#include <cstdint>
#include <span>

#include "base/error.h"

namespace plait::program {

// A converted model keeps each weight under its name, so that must follow from the values. This is
// their FNV-1a hash, since the GPU's stand-alone check links no library.
Tensor constant(std::vector<float> values) {
  PLAIT_CHECK(!values.empty());
  std::uint64_t hash = 0xCBF29CE484222325;
  for (const std::byte byte : std::as_bytes(std::span(values))) {
    hash = (hash ^ std::to_integer<std::uint64_t>(byte)) * 0x100000001B3;
  }
  return {.name = "(constant " + std::to_string(hash) + ")", .constant = std::move(values)};
}

template <class SomeOp>
ValueId Builder::record(SomeOp op, int width) {
  PLAIT_CHECK(width > 0);
  op.out = program_.new_value(width);
  program_.body.ops.emplace_back(op);
  return op.out;
}

WeightId Builder::weight(const Tensor& tensor, Weight::Role role, int rows, int columns) {
  for (auto [named, end] = weights_by_name_.equal_range(tensor.name); named != end; ++named) {
    const Weight& known = program_[named->second];
    if (known.tensor != tensor) continue;
    PLAIT_CHECK(known.role == role && known.rows == rows && known.columns == columns);
    return named->second;
  }
  const auto id = static_cast<WeightId>(program_.weights.size());
  program_.weights.push_back({tensor, role, rows, columns});
  weights_by_name_.emplace(tensor.name, id);
  return id;
}

WeightId Builder::vector(const Tensor& tensor, int width) {
  PLAIT_CHECK(tensor.constant.empty() || std::ssize(tensor.constant) == width);
  return weight(tensor, Weight::Role::vector, 1, width);
}

ValueId Builder::input(int width) { return record(Input{}, width); }

ValueId Builder::embed_tokens(const Tensor& table, int vocabulary, int width) {
  return record(Embed{weight(table, Weight::Role::vocabulary, vocabulary, width)}, width);
}

ValueId Builder::embed_positions(const Tensor& table, int positions, int width) {
  return record(Embed{weight(table, Weight::Role::positions, positions, width)}, width);
}

ValueId Builder::embed_row(const Tensor& table, int rows, int width, int row) {
  return record(Embed{.table = weight(table, Weight::Role::positions, rows, width), .row = row},
                width);
}

ValueId Builder::embed_images(ValueId embedded) {
  return record(ImageInput{false, 0, embedded}, width(embedded));
}

ValueId Builder::add_deepstack(ValueId residual, int level) {
  return record(ImageInput{true, (level + 1) * width(residual), residual}, width(residual));
}

ValueId Builder::rms_norm(ValueId in, const Tensor& gain, float epsilon) {
  return rms_norm_heads(in, width(in), gain, epsilon);
}

ValueId Builder::rms_norm_heads(ValueId in, int head_size, const Tensor& gain, float epsilon) {
  return normalize(in, Norm::Kind::rms, head_size, epsilon, gain);
}

ValueId Builder::layer_norm(ValueId in, const Tensor& gain, const Tensor& bias, float epsilon) {
  return normalize(in, Norm::Kind::layer, width(in), epsilon, gain, bias);
}

ValueId Builder::normalize(ValueId in, Norm::Kind kind, int size, float epsilon,
                           const std::optional<Tensor>& gain, const std::optional<Tensor>& bias) {
  PLAIT_CHECK(width(in) % size == 0);
  Norm op{kind, epsilon, vector(gain ? *gain : constant(std::vector(size, 1.0F)), size), {}, in};
  if (bias) op.bias = vector(*bias, size);
  return record(op, width(in));
}

Projection Builder::projection(const ProjectionTensors& tensors, int outputs, int inputs) {
  Projection result{weight(tensors.weight, Weight::Role::projection, outputs, inputs)};
  if (tensors.bias) result.bias = vector(*tensors.bias, outputs);
  return result;
}

ValueId Builder::project(ValueId in, const Projection& projection) {
  const ValueId out = program_.new_value(program_[projection.weight].rows);
  program_.body.ops.emplace_back(MatMul{in, {{.main = projection, .out = out}}});
  return out;
}

ValueId Builder::linear(ValueId in, int width, const Tensor& weight,
                        const std::optional<Tensor>& bias) {
  return project(in, projection({weight, bias}, width, this->width(in)));
}

ValueId Builder::unembed(ValueId in, int vocabulary, const Tensor& table) {
  return project(in, {weight(table, Weight::Role::vocabulary, vocabulary, width(in))});
}

ValueId Builder::linear_heads(ValueId in, int head_size, const std::vector<Tensor>& weights) {
  const auto heads = static_cast<int>(weights.size());
  PLAIT_CHECK(heads > 0 && width(in) % heads == 0);
  const int inputs = width(in) / heads;
  HeadMatMul op{.in = slice(in, 0, round_up(inputs, kBlockColumns), heads)};
  for (const Tensor& each : weights) {
    op.heads.push_back(weight(each, Weight::Role::projection, head_size, inputs));
  }
  return slice(record(std::move(op), heads * round_up(head_size, kPanelRows)), 0, head_size, heads);
}

ValueId Builder::experts(ValueId in, ValueId scores, int inner_width,
                         const std::vector<ExpertTensors>& tensors, const Experts::Rule& rule,
                         const RoutingTensors& routing) {
  const int count = width(scores);
  const Experts::Groups& groups = rule.groups;
  PLAIT_CHECK(count == std::ssize(tensors) && count % groups.count == 0);
  PLAIT_CHECK(groups.chosen <= groups.count && groups.best_experts <= 2);
  PLAIT_CHECK(rule.top_k > 0 && rule.top_k <= count / groups.count * groups.chosen);
  PLAIT_CHECK(groups.count == 1 || groups.best_experts <= count / groups.count);
  PLAIT_CHECK(fits_an_epilogue(rule.activation) && (tensors[0].gate || !rule.clamp));
  PLAIT_CHECK(!rule.weighs_input || !tensors[0].up.bias);
  Experts op{.rule = rule, .in = in, .scores = scores};
  if (routing.selection_bias) op.selection_bias = vector(*routing.selection_bias, count);
  if (routing.expert_scales) op.expert_scales = vector(*routing.expert_scales, count);
  for (const ExpertTensors& each : tensors) {
    Experts::Expert& expert = op.experts.emplace_back();
    if (each.gate) expert.gate = projection(*each.gate, inner_width, width(in));
    expert.up = projection(each.up, inner_width, width(in));
    expert.down = projection(each.down, width(in), inner_width);
  }
  return record(std::move(op), width(in));
}

Attention Builder::attention_op(ValueId query, ValueId key, ValueId value, Attention::Shape shape,
                                const Rope& rope) {
  PLAIT_CHECK(shape.heads % shape.kv_heads == 0 && shape.window.size >= 0 && shape.score_cap >= 0);
  PLAIT_CHECK(shape.causal || shape.window == Window(shape.window.size));
  PLAIT_CHECK(width(query) == shape.heads * shape.head_size);
  PLAIT_CHECK(width(key) == shape.kv_heads * shape.head_size && width(value) % shape.kv_heads == 0);
  PLAIT_CHECK(2 * std::ssize(rope.frequencies) <= shape.head_size);
  PLAIT_CHECK(rope.axes.empty() || rope.axes.size() == rope.frequencies.size());
  for (const int axis : rope.axes) PLAIT_CHECK(axis >= 0 && axis < Rope::kAxes);
  PLAIT_CHECK(shape.causal ? !shape.in_windows : !shape.sees_whole_images);
  shape.value_size = width(value) / shape.kv_heads;
  Attention op{shape, program_.rope_index(rope), query, key, value};
  op.sink_rope = op.rope;
  return op;
}

ValueId Builder::attention(ValueId query, ValueId key, ValueId value, const Attention::Shape& shape,
                           const Rope& rope, const std::optional<Tensor>& sinks) {
  Attention op = attention_op(query, key, value, shape, rope);
  if (sinks) op.sinks = vector(*sinks, shape.heads);
  return record(op, shape.heads * op.shape.value_size);
}

ValueId Builder::latent_attention(ValueId query, ValueId key, ValueId latent_query, ValueId latent,
                                  const Attention::Shape& shape, const Rope& rope) {
  Attention op = attention_op(query, key, latent, shape, rope);
  PLAIT_CHECK(width(latent_query) == shape.heads * op.shape.value_size);
  op.latent_query = latent_query;
  return record(op, width(latent_query));
}

ValueId Builder::biased_attention(ValueId query, ValueId key, ValueId value,
                                  const Attention::Shape& shape, PositionBias bias,
                                  const std::optional<Tensor>& table) {
  if (table) {
    PLAIT_CHECK(bias.slopes.empty() && bias.buckets.size() % 2 == 1);
    PLAIT_CHECK(std::ranges::min(bias.buckets) >= 0 &&
                std::ranges::max(bias.buckets) < table->table_rows);
    bias.table = vector(*table, table->table_rows * shape.heads);
    bias.table_heads = shape.heads;
  } else {
    PLAIT_CHECK(std::ssize(bias.slopes) == shape.heads && bias.buckets.empty());
  }
  Attention op = attention_op(query, key, value, shape, {});
  op.bias = std::move(bias);
  return record(op, shape.heads * op.shape.value_size);
}

ValueId Builder::convolve(ValueId in, const Tensor& filters, const std::optional<Tensor>& bias,
                          bool is_main_mixer) {
  const int taps = filters.filter_taps;
  PLAIT_CHECK(taps > 0 && taps <= Convolve::kMaxTaps);
  Convolve op{taps, vector(filters, width(in) * taps), {}, is_main_mixer, in};
  if (bias) op.bias = vector(*bias, width(in));
  return record(op, width(in));
}

ValueId Builder::linear_attention(LinearAttention op, const Tensor& a_log,
                                  const std::optional<Tensor>& bonus) {
  const LinearAttention::Shape& shape = op.shape;
  const int heads = shape.value_heads;
  PLAIT_CHECK(heads % shape.key_heads == 0 && width(op.value) == heads * shape.value_size);
  PLAIT_CHECK(std::max(shape.key_size, shape.value_size) <= LinearAttention::kMaxHeadSize);
  PLAIT_CHECK(width(op.key) == shape.key_heads * shape.key_size);
  PLAIT_CHECK(width(op.query) == width(op.key));
  PLAIT_CHECK(!op.dt || width(*op.dt) == heads * op.decays_per_head());
  PLAIT_CHECK(!op.beta || width(*op.beta) == heads);
  op.a_log = vector(a_log, heads * op.weights_per_head());
  if (bonus) op.bonus = vector(*bonus, heads * op.weights_per_head());
  return record(op, width(op.value));
}

ValueId Builder::delta_rule(ValueId query, ValueId key, ValueId value, ValueId dt, ValueId beta,
                            const Tensor& a_log, const LinearAttention::Shape& shape) {
  using enum LinearAttention::Rule;
  const auto rule = width(dt) == shape.value_heads ? delta : channel_delta;
  return linear_attention({rule, shape, {}, {}, query, key, value, dt, beta}, a_log);
}

ValueId Builder::selective_scan(ValueId query, ValueId key, ValueId value, ValueId dt,
                                const Tensor& a_log, const Tensor& bonus,
                                const LinearAttention::Shape& shape,
                                const LinearAttention::StepLimits& limits) {
  PLAIT_CHECK(limits.min_step <= limits.max_step);
  return linear_attention(
      {LinearAttention::Rule::mamba, shape, {}, {}, query, key, value, dt, {}, limits}, a_log,
      bonus);
}

ValueId Builder::wkv(ValueId query, ValueId key, ValueId value, std::optional<ValueId> dt,
                     const Tensor& a_log, const Tensor& bonus,
                     const LinearAttention::Shape& shape) {
  return linear_attention({LinearAttention::Rule::rwkv, shape, {}, {}, query, key, value, dt},
                          a_log, bonus);
}

ValueId Builder::activate(ValueId in, Activation activation) {
  if (activation == Activation::quick_gelu) return gate(in, scale(in, 1.702F));
  return record(Activate{activation, in}, width(in));
}

ValueId Builder::scale(ValueId in, float factor, float cap) {
  PLAIT_CHECK(cap >= 0);
  return factor == 1 && cap == 0 ? in : record(Scale{factor, cap, in}, width(in));
}

ValueId Builder::affine(ValueId in, const std::optional<Tensor>& gain,
                        const std::optional<Tensor>& bias, std::optional<int> size) {
  const int count = size.value_or(width(in));
  PLAIT_CHECK(width(in) % count == 0);
  const WeightId by = gain ? vector(*gain, count) : vector(constant({1}), 1);
  const WeightId plus = bias ? vector(*bias, count) : vector(constant({0}), 1);
  return record(Affine{by, plus, in}, width(in));
}

ValueId Builder::clamp(ValueId in, float low, float high) {
  PLAIT_CHECK(low <= high);
  const ValueId out = affine(in, {});
  auto& op = std::get<Affine>(program_.body.ops.back());
  op.low = low;
  op.high = high;
  return out;
}

ValueId Builder::clip(ValueId in, const Tensor& low, const Tensor& high) {
  return record(Clip{vector(low, 1), vector(high, 1), in}, width(in));
}

ValueId Builder::elementwise(Combine::Kind kind, ValueId left, ValueId right) {
  PLAIT_CHECK(width(left) == width(right));
  return record(Combine{kind, left, right}, width(left));
}

ValueId Builder::add(ValueId left, ValueId right) {
  return elementwise(Combine::Kind::add, left, right);
}

ValueId Builder::subtract(ValueId left, ValueId right) {
  return elementwise(Combine::Kind::subtract, left, right);
}

ValueId Builder::multiply(ValueId left, ValueId right) {
  return elementwise(Combine::Kind::multiply, left, right);
}

ValueId Builder::gate(ValueId in, ValueId logits) {
  return elementwise(Combine::Kind::gate, in, logits);
}

ValueId Builder::concatenate(ValueId left, ValueId right) {
  return record(Concatenate{left, right}, width(left) + width(right));
}

ValueId Builder::slice(ValueId in, int first, int count, int heads) {
  PLAIT_CHECK(width(in) % heads == 0 && first >= 0 && first < width(in) / heads);
  if (first == 0 && count * heads == width(in)) return in;
  return record(Slice{.first = first, .in = in, .heads = heads}, count * heads);
}

ValueId Builder::gather(ValueId in, const std::vector<int>& order) {
  const auto count = static_cast<int>(order.size());
  return record(Gather{vector(constant({order.begin(), order.end()}), count), in}, count);
}

void Builder::output(std::string_view name, ValueId value, Output::Rows rows) {
  program_.outputs.push_back({std::string(name), value, rows});
}

}  // namespace plait::program
