// The numbers are rounded from measurements on SmolLM2 and Pythia: the Fisher information of each
// matrix's outputs, times the error that calibration leaves in them.
#include "program/sensitivity.h"

#include <algorithm>
#include <set>

#include "program/split_layers.h"

namespace plait::program {
namespace {

// What the results of some matmuls become.
struct Destinations {
  std::set<ValueId> queries;
  std::set<ValueId> keys;
  std::set<ValueId> values;
  std::set<ValueId> added;  // These join the residual stream.

  // Ops must come last first.
  void add(const Op& op, ValueId out) {
    if (const auto* attention = std::get_if<Attention>(&op)) {
      queries.insert(attention->query);
      keys.insert(attention->key);
      values.insert(attention->value);
    } else if (const auto* sum = std::get_if<Combine>(&op);
               sum && sum->kind == Combine::Kind::add) {
      added.insert({sum->left, sum->right});
    } else if (keeps_the_meaning(op)) {
      for (std::set<ValueId>* kind : {&queries, &keys, &values, &added}) {
        if (!kind->contains(out)) continue;
        for (const ValueId in : inputs_of(op)) kind->insert(in);
      }
    }
  }

  static bool keeps_the_meaning(const Op& op) {
    return std::holds_alternative<Norm>(op) || std::holds_alternative<Scale>(op) ||
           std::holds_alternative<Affine>(op) || std::holds_alternative<Slice>(op) ||
           std::holds_alternative<Concatenate>(op);
  }
};

// The results of token mixers, and what is made of them without a matmul.
std::set<ValueId> mixed_values(const Program& program) {
  std::set<ValueId> mixed;
  for (const Op& op : program.body.ops) {
    if (std::holds_alternative<MatMul>(op)) continue;
    if (marks_a_layer(op) ||
        std::ranges::any_of(inputs_of(op), [&](ValueId in) { return mixed.contains(in); })) {
      mixed.insert(outputs_of(op).front());
    }
  }
  return mixed;
}

// MLPs matter most at either end, and above all in the last layer, which nothing corrects.
double mlp_sensitivity(int layer, int layers) {
  if (layer >= layers - 1) return 6;
  if (layer <= 0) return 1.5;
  return 1 + std::clamp(5.0 * layer / layers - 2.75, 0.0, 1.3);
}

// Late layers' keys matter no more than others in most models, but in some, such as Pythia-410m,
// a hundred times more. Two more bits for them cost the rest little.
double key_sensitivity(int layer, int layers) { return 10 * layer >= 7 * layers ? 2.5 : 0.35; }

}  // namespace

std::vector<Sensitivity> estimate_sensitivities(const Program& program) {
  const std::set<ValueId> mixed = mixed_values(program);
  const int layers = count_layers(program);
  int mixers_before = layers;
  std::set<ValueId> needed = {program.outputs.at(0).value};
  Destinations to;
  const auto sensitivity_of = [&](ValueId in, ValueId out) {
    if (to.values.contains(out)) return mixers_before == 0 ? 1.5 : 0.5;
    if (to.keys.contains(out)) return key_sensitivity(mixers_before, layers);
    if (to.queries.contains(out)) return 0.3;
    if (mixed.contains(in)) return 0.4;
    return (to.added.contains(out) ? 1.35 : 0.9) * mlp_sensitivity(mixers_before - 1, layers);
  };

  std::vector<Sensitivity> all;
  std::set<WeightId> listed;
  const auto list = [&](WeightId id, double value) {
    const Weight& weight = program[id];
    if (weight.role != Weight::Role::projection || weight.format.is_float()) return;
    if (listed.insert(id).second) all.push_back({id, value});
  };
  for (auto op = program.body.ops.rbegin(); op != program.body.ops.rend(); ++op) {
    if (marks_a_layer(*op)) --mixers_before;
    const ValueId out = outputs_of(*op).front();
    if (!needed.contains(out)) continue;
    for (const ValueId in : inputs_of(*op)) needed.insert(in);
    to.add(*op, out);
    if (const auto* matmul = std::get_if<MatMul>(&*op)) {
      list(matmul->parts.front().main.weight, sensitivity_of(matmul->in, out));
    } else if (const auto* mixture = std::get_if<Experts>(&*op)) {
      for (const Experts::Expert& each : mixture->experts) {
        for (const WeightId id : each.matrices()) list(id, 0);
      }
    }
  }
  return all;
}

}  // namespace plait::program
