#include "program/split_layers.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/error.h"
#include "program/compile.h"
#include "program/kept_weights.h"

namespace plait::program {
namespace {

constexpr std::string_view kInputColumns = "(columns of the input)";

// The indices of the body's ops that write a value and that last read it. The output stage and the
// outputs read after all of them.
struct Lifetime {
  int written = -1;
  int last_read = -1;

  bool crosses(int first_back_op) const {
    return written >= 0 && written < first_back_op && last_read >= first_back_op;
  }
};

std::vector<Lifetime> body_lifetimes(const Program& program) {
  std::vector<Lifetime> lifetimes(program.values.size());
  const auto of = [&](ValueId id) -> Lifetime& { return lifetimes[static_cast<size_t>(id)]; };
  const auto end = static_cast<int>(program.body.ops.size());
  for (int at = 0; at < end; ++at) {
    for (const ValueId id : inputs_of(program.body.ops[at])) of(id).last_read = at;
    for (const ValueId id : outputs_of(program.body.ops[at])) of(id).written = at;
  }
  for (const ValueId id : program.carried) of(id).last_read = end;
  for (const Output& output : program.outputs) of(output.value).last_read = end;
  return lifetimes;
}

// Finds the end of a layer, as the last place between two token mixers where the fewest floats
// cross.
int find_first_back_op(const Program& program, std::span<const Lifetime> lifetimes,
                       int front_layers) {
  int best = 0;
  int fewest = 0;
  int layers_before = 0;
  for (int at = 0; at < std::ssize(program.body.ops); ++at) {
    if (layers_before == front_layers) {
      int floats = 0;
      for (size_t id = 0; id < lifetimes.size(); ++id) {
        if (lifetimes[id].crosses(at)) floats += program.values[id].width;
      }
      if (best == 0 || floats <= fewest) {
        best = at;
        fewest = floats;
      }
    }
    if (marks_a_layer(program.body.ops[at])) ++layers_before;
  }
  return best;
}

Program half_of(const Program& whole, std::span<const Op> body, std::span<const Op> head) {
  Program half{.ropes = whole.ropes,
               .body = {{body.begin(), body.end()}},
               .output_stage = {{head.begin(), head.end()}}};
  for (const Value& value : whole.values) half.values.push_back({value.width});
  keep_own_weights(whole, half);
  assign_cache_slots(half, whole.cache);
  return half;
}

// Returns the ops that make the crossing values out of a back half's one input.
std::vector<Op> receive(std::span<const ValueId> crossing, Program& back) {
  if (crossing.size() == 1) return {Input{crossing[0]}};
  const auto row = static_cast<ValueId>(back.values.size());
  back.values.push_back({0});
  std::vector<Op> ops = {Input{row}};
  for (const ValueId id : crossing) {
    ops.emplace_back(Gather{static_cast<WeightId>(back.weights.size()), row, id});
    const Tensor order{.name = std::string(kInputColumns), .first_row = back[row].width};
    back.weights.push_back({order, Weight::Role::vector, 1, back[id].width});
    back[row].width += back[id].width;
  }
  return ops;
}

}  // namespace

int count_layers(const Program& program) {
  return static_cast<int>(std::ranges::count_if(program.body.ops, marks_a_layer));
}

std::vector<int> layer_starts(const Program& program) {
  const std::vector<Lifetime> lifetimes = body_lifetimes(program);
  std::vector<int> starts;
  for (int layer = 1, layers = count_layers(program); layer < layers; ++layer) {
    starts.push_back(find_first_back_op(program, lifetimes, layer));
  }
  return starts;
}

LayerSplit split_layers(const Program& program, int front_layers) {
  PLAIT_CHECK(front_layers > 0 && front_layers < count_layers(program));
  const std::span<const Op> body = program.body.ops;
  const std::vector<Lifetime> lifetimes = body_lifetimes(program);
  const int first_back_op = find_first_back_op(program, lifetimes, front_layers);
  PLAIT_CHECK(std::ranges::none_of(body.subspan(first_back_op),
                                   [](const Op& op) { return std::holds_alternative<Input>(op); }));
  Program front = half_of(program, body.first(first_back_op), {});
  Program back = half_of(program, body.subspan(first_back_op), program.output_stage.ops);

  std::vector<ValueId> crossing;
  for (size_t id = 0; id < lifetimes.size(); ++id) {
    if (!lifetimes[id].crosses(first_back_op)) continue;
    crossing.push_back(static_cast<ValueId>(id));
    front.outputs.push_back({std::to_string(id), crossing.back(), Output::Rows::every_token});
  }
  const std::vector<Op> receiving = receive(crossing, back);
  back.body.ops.insert(back.body.ops.begin(), receiving.begin(), receiving.end());
  back.outputs = program.outputs;
  back.carried = program.carried;
  assign_buffers(front);
  assign_buffers(back);
  return {std::move(front), std::move(back)};
}

void BackSource::read(const Weight& weight, int first_panel, std::span<std::byte> out) const {
  if (weight.tensor.name != kInputColumns) return whole_.read(weight, first_panel, out);
  std::vector<float> order(weight.columns);
  std::iota(order.begin(), order.end(), static_cast<float>(weight.tensor.first_row));
  std::memcpy(out.data(), order.data(), order.size() * sizeof(float));
}

MappedWeight BackSource::in_place(const Weight& weight) const {
  return weight.tensor.name == kInputColumns ? MappedWeight() : whole_.in_place(weight);
}

}  // namespace plait::program
