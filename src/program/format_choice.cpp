#include "program/format_choice.h"

#include <algorithm>
#include <set>
#include <vector>

namespace plait::program {
namespace {

struct Budget {
  int bits;             // A projection has at least these.
  double average_bits;  // Projections take no more than this, scales included.
  // Errors in the lm_head reach the logits with nothing to average them out.
  int vocabulary_bits;
};

Budget budget_of(Quantization quantization) {
  switch (quantization) {
    case Quantization::q2:
      return {2, 2.75, 4};
    case Quantization::q3:
      return {3, 3.75, 5};
    case Quantization::q5:
      return {5, 5.5, 6};
    case Quantization::q6:
      return {6, 6.5, 8};
    default:
      return {4, 4.5, 6};
  }
}

WeightFormat with_bits(int bits, int super_block) {
  return bits > 6 ? kQ8 : integer_format(bits, super_block);
}

// Returns the longest super-block that divides the columns. Under three blocks, sub-scales would
// save nothing.
int super_block_for(int columns) {
  for (int super_block = kMaxSuperBlock; super_block > 2 * kBlockColumns;
       super_block -= kBlockColumns) {
    if (round_up(columns, kBlockColumns) % super_block == 0) return super_block;
  }
  return kBlockColumns;
}

WeightFormat choose_format(Quantization quantization, const Weight& weight) {
  const Weight::Role role = weight.role;
  // A table of positions is small, and only one row of it is read per token.
  if (quantization == Quantization::f32 || role == Weight::Role::vector ||
      role == Weight::Role::positions) {
    return kF32;
  }
  if (quantization == Quantization::f16 || weight.tensor.stays_float) return kF16;
  if (quantization == Quantization::q8) return kQ8;
  const Budget budget = budget_of(quantization);
  return with_bits(role == Weight::Role::vocabulary ? budget.vocabulary_bits : budget.bits,
                   super_block_for(weight.columns));
}

// The quantized projections of a program, last first, by what their results feed.
struct ProjectionKinds {
  std::vector<WeightId> values;
  std::vector<WeightId> keys;
  std::vector<WeightId> last;      // These come after the last attention.
  std::vector<WeightId> residual;  // Their results are added to the residual stream.
  std::vector<WeightId> experts;
  std::vector<WeightId> all;  // It leaves out the experts.
};

// Whether keys or values that the op makes were already such in its input.
bool keeps_the_meaning(const Op& op) {
  return std::holds_alternative<Norm>(op) || std::holds_alternative<Affine>(op) ||
         std::holds_alternative<Slice>(op) || std::holds_alternative<Concatenate>(op);
}

// Works back from the first output.
ProjectionKinds sort_projections(const Program& program) {
  ProjectionKinds kinds;
  std::set<ValueId> needed = {program.outputs.at(0).value};
  std::set<ValueId> values;
  std::set<ValueId> keys;
  std::set<ValueId> added;
  for (auto op = program.body.ops.rbegin(); op != program.body.ops.rend(); ++op) {
    const ValueId out = outputs_of(*op).front();
    if (!needed.contains(out)) continue;
    for (const ValueId in : inputs_of(*op)) {
      needed.insert(in);
      if (!keeps_the_meaning(*op)) continue;
      if (keys.contains(out)) keys.insert(in);
      if (values.contains(out)) values.insert(in);
    }
    if (const auto* attention = std::get_if<Attention>(&*op)) {
      values.insert(attention->value);
      keys.insert(attention->key);
    } else if (const auto* sum = std::get_if<Combine>(&*op);
               sum && sum->kind == Combine::Kind::add) {
      added.insert({sum->left, sum->right});
    } else if (const auto* norm = std::get_if<Norm>(&*op)) {
      if (added.contains(out)) added.insert(norm->in);
    } else if (const auto* mixture = std::get_if<Experts>(&*op)) {
      for (const Experts::Expert& each : mixture->experts) {
        for (const WeightId id : each.matrices()) kinds.experts.push_back(id);
      }
    } else if (const auto* matmul = std::get_if<MatMul>(&*op)) {
      const WeightId id = matmul->parts.front().main.weight;
      if (program[id].role != Weight::Role::projection || program[id].format.is_float()) continue;
      kinds.all.push_back(id);
      if (values.contains(out)) kinds.values.push_back(id);
      if (keys.contains(out)) kinds.keys.push_back(id);
      if (values.empty()) kinds.last.push_back(id);
      if (added.contains(out)) kinds.residual.push_back(id);
    }
  }
  return kinds;
}

// Spends what the budget leaves on one more bit for one kind at a time, as far as that goes.
// Weight for weight, an error in values, keys or the last layer costs about five times the KL
// divergence that it does elsewhere, and a bit cuts an error to a quarter.
void widen_sensitive(Program& program, const Budget& budget) {
  const ProjectionKinds kinds = sort_projections(program);
  double spare = 0;
  for (const std::vector<WeightId>* kind : {&kinds.all, &kinds.experts}) {
    for (const WeightId id : *kind) {
      const Weight& weight = program[id];
      const double padded =
          double{kPanelRows} * weight.panels() * round_up(weight.columns, kBlockColumns);
      spare += padded * budget.average_bits / 8 - static_cast<double>(weight.bytes());
    }
  }
  const auto widen = [&](const std::vector<WeightId>& kind, int more_bits) {
    for (const WeightId id : kind) {
      Weight& weight = program.weights[static_cast<size_t>(id)];
      Weight wider = weight;
      wider.format = with_bits(budget.bits + more_bits, super_block_for(weight.columns));
      const auto cost = static_cast<double>(wider.bytes() - weight.bytes());
      if (cost <= 0 || cost > spare) continue;
      spare -= cost;
      weight = wider;
    }
  };
  for (const auto* kind : {&kinds.values, &kinds.keys, &kinds.last}) widen(*kind, 1);
  widen(kinds.values, 2);
  for (const auto* kind : {&kinds.residual, &kinds.all}) widen(*kind, 1);
  widen(kinds.all, 2);  // A mixture gets this far, since its experts leave so much.
}

}  // namespace

void choose_formats(Program& program, Quantization quantization) {
  for (Weight& weight : program.weights) weight.format = choose_format(quantization, weight);
  // Latent attention's matrices for each head are a small part of a model, and make all of its keys
  // and values.
  for (const Op& op : program.body.ops) {
    const auto* matmul = std::get_if<HeadMatMul>(&op);
    if (matmul == nullptr) continue;
    for (const WeightId id : matmul->heads) {
      WeightFormat& format = program.weights[static_cast<size_t>(id)].format;
      if (!format.is_float()) format = kQ8;
    }
  }
  if (quantization >= Quantization::q4) widen_sensitive(program, budget_of(quantization));
}

}  // namespace plait::program
