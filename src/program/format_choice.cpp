#include "program/format_choice.h"

#include <set>

namespace plait::program {
namespace {

constexpr int kWideBits = 6;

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
  // Errors in the lm_head reach the logits with nothing to average them out.
  return integer_format(role == Weight::Role::vocabulary ? kWideBits : 4,
                        super_block_for(weight.columns));
}

// The 4-bit projections of a program. Weight for weight, an error in the first three kinds costs
// about five times the KL divergence that it does elsewhere.
struct ProjectionKinds {
  std::set<WeightId> values;
  std::set<WeightId> keys;
  std::set<WeightId> last;  // These come after the last attention.
  std::set<WeightId> all;
};

// Works back from the first output.
ProjectionKinds sort_projections(const Program& program) {
  ProjectionKinds kinds;
  std::set<ValueId> needed = {program.outputs.at(0).value};
  std::set<ValueId> values;
  std::set<ValueId> keys;
  for (auto op = program.body.ops.rbegin(); op != program.body.ops.rend(); ++op) {
    const ValueId out = outputs_of(*op).front();
    if (!needed.contains(out)) continue;
    for (const ValueId in : inputs_of(*op)) needed.insert(in);
    if (const auto* attention = std::get_if<Attention>(&*op)) {
      values.insert(attention->value);
      keys.insert(attention->key);
    } else if (const auto* norm = std::get_if<Norm>(&*op); norm && keys.contains(out)) {
      keys.insert(norm->in);
    } else if (const auto* matmul = std::get_if<MatMul>(&*op)) {
      const WeightId id = matmul->parts.front().main.weight;
      if (program[id].format.bits != 4) continue;
      kinds.all.insert(id);
      if (values.contains(out)) kinds.values.insert(id);
      if (keys.contains(out)) kinds.keys.insert(id);
      if (values.empty()) kinds.last.insert(id);
    }
  }
  return kinds;
}

std::int64_t bytes_in(const WeightFormat& format, const Weight& weight) {
  return weight.panels() * format.panel_bytes(weight.columns);
}

// Spends the bytes that sub-scales have saved: one more bit for one kind at a time, while that
// fits.
void widen_sensitive(Program& program) {
  const ProjectionKinds kinds = sort_projections(program);
  std::int64_t spare = 0;
  for (const WeightId id : kinds.all) spare += bytes_in(kQ4, program[id]) - program[id].bytes();
  for (int bits = 5; bits <= kWideBits; ++bits) {
    for (const std::set<WeightId>* kind : {&kinds.values, &kinds.keys, &kinds.last}) {
      std::int64_t cost = 0;
      for (const WeightId id : *kind) {
        const Weight& weight = program[id];
        cost += bytes_in(integer_format(bits, weight.format.super_block), weight) - weight.bytes();
      }
      if (cost > spare) continue;
      spare -= cost;
      for (const WeightId id : *kind) program.weights[static_cast<size_t>(id)].format.bits = bits;
    }
  }
}

}  // namespace

void choose_formats(Program& program, Quantization quantization) {
  for (Weight& weight : program.weights) weight.format = choose_format(quantization, weight);
  if (quantization == Quantization::q4) widen_sensitive(program);
}

}  // namespace plait::program
