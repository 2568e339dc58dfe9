#include "calibration/layers.h"

#include <algorithm>
#include <set>
#include <span>

#include "program/compile.h"
#include "program/kept_weights.h"
#include "program/quantize.h"
#include "program/split_layers.h"

namespace plait::calibration {
namespace {

using program::Op;
using program::Program;
using program::ValueId;
using program::WeightId;

// What an expert's `down` multiplies never leaves the op, so it is not listed.
std::vector<WeightId> multiplied_by_input(const Op& op) {
  std::vector<WeightId> weights;
  if (const auto* matmul = std::get_if<program::MatMul>(&op)) {
    for (const program::MatMul::Part& part : matmul->parts) {
      weights.push_back(part.main.weight);
      if (part.factor) weights.push_back(part.factor->weight);
    }
  } else if (const auto* mixture = std::get_if<program::Experts>(&op)) {
    for (const program::Experts::Expert& expert : mixture->experts) {
      if (expert.gate) weights.push_back(expert.gate->weight);
      weights.push_back(expert.up.weight);
    }
  }
  return weights;
}

std::vector<Layer::Input> list_inputs(const Program& whole, std::span<const Op> ops,
                                      std::set<WeightId>& listed) {
  std::vector<Layer::Input> inputs;
  const auto attends = [](const Op& op) { return std::holds_alternative<program::Attention>(op); };
  bool feeds_attention = std::ranges::any_of(ops, attends);
  for (const Op& op : ops) {
    if (attends(op)) feeds_attention = false;
    for (const WeightId id : multiplied_by_input(op)) {
      if (!is_calibrated(whole[id]) || !listed.insert(id).second) continue;
      const auto* matmul = std::get_if<program::MatMul>(&op);
      const ValueId value = matmul ? matmul->in : std::get<program::Experts>(op).in;
      const auto found = std::ranges::find(inputs, value, &Layer::Input::value);
      (found == inputs.end() ? inputs.emplace_back(Layer::Input{value, feeds_attention}) : *found)
          .weights.push_back(id);
    }
  }
  return inputs;
}

// Works back from the layer's end, and keeps the ops that something needs. `needed` has the values
// that later layers read, and gets those that this one does.
std::vector<Op> keep_needed(std::span<const Op> ops, Layer& layer, std::set<ValueId>& needed) {
  std::set<ValueId> read;
  for (const Layer::Input& input : layer.inputs) read.insert(input.value);
  std::vector<Op> kept;
  for (auto op = ops.rbegin(); op != ops.rend(); ++op) {
    bool is_needed = false;
    for (const ValueId value : outputs_of(*op)) {
      if (needed.erase(value) > 0) {
        layer.passed_on.push_back(value);
        is_needed = true;
      }
      is_needed |= read.erase(value) > 0;
    }
    if (!is_needed) continue;
    kept.push_back(*op);
    for (const ValueId value : inputs_of(*op)) read.insert(value);
  }
  std::ranges::reverse(kept);
  layer.received.assign(read.begin(), read.end());
  needed.insert(read.begin(), read.end());
  return kept;
}

Program program_of(const Program& whole, const Layer& layer, std::span<const Op> ops) {
  Program part{.ropes = whole.ropes};
  for (const program::Value& value : whole.values) part.values.push_back({value.width});
  if (!layer.received.empty()) {
    int width = 0;
    for (const ValueId value : layer.received) width += whole[value].width;
    const ValueId row = part.new_value(width);
    part.body.ops.emplace_back(program::Input{row});
    int first = 0;
    for (const ValueId value : layer.received) {
      part.body.ops.emplace_back(program::Slice{first, row, value});
      first += whole[value].width;
    }
  }
  part.body.ops.insert(part.body.ops.end(), ops.begin(), ops.end());
  std::set<ValueId> outputs(layer.passed_on.begin(), layer.passed_on.end());
  for (const Layer::Input& input : layer.inputs) outputs.insert(input.value);
  for (const ValueId value : outputs) {
    part.outputs.push_back({output_name(value), value, program::Output::Rows::every_token});
  }
  keep_own_weights(whole, part);
  for (program::Weight& weight : part.weights) {
    if (is_calibrated(weight)) weight.format = program::kQ8;
  }
  assign_cache_groups(part);
  assign_buffers(part);
  return part;
}

}  // namespace

std::string output_name(ValueId value) { return std::to_string(static_cast<int>(value)); }

bool is_calibrated(const program::Weight& weight) {
  const program::WeightFormat& format = weight.format;
  return format.bits < 8 && format == program::integer_format(format.bits, format.super_block);
}

std::vector<Layer> cut_into_layers(const Program& whole) {
  std::vector<Op> ops = whole.body.ops;
  ops.insert(ops.end(), whole.output_stage.ops.begin(), whole.output_stage.ops.end());
  std::vector<int> starts = layer_starts(whole);
  starts.insert(starts.begin(), 0);

  std::vector<Layer> layers(starts.size());
  std::set<WeightId> listed;
  std::set<ValueId> needed;
  std::span<const Op> rest = ops;
  for (auto at = static_cast<int>(starts.size()) - 1; at >= 0; --at) {
    const std::span<const Op> own = rest.subspan(starts[at]);
    rest = rest.first(starts[at]);
    Layer& layer = layers[at];
    layer.inputs = list_inputs(whole, own, listed);
    layer.program = program_of(whole, layer, keep_needed(own, layer, needed));
  }
  return layers;
}

}  // namespace plait::calibration
