#include "program/format_choice.h"

#include <algorithm>
#include <functional>
#include <set>
#include <vector>

#include "program/sensitivity.h"

namespace plait::program {
namespace {

struct Budget {
  int bits;             // A projection has at least these.
  double average_bits;  // Projections take no more than this, scales included.
  // Errors in the lm_head reach the logits with nothing to average them out.
  int lm_head_bits;
  int embedding_bits;  // This is for a table that is not also the lm_head.
};

Budget budget_of(Quantization quantization) {
  switch (quantization) {
    case Quantization::q2:
      return {2, 2.75, 4, 3};
    case Quantization::q3:
      return {3, 3.875, 5, 4};
    case Quantization::q5:
      return {5, 5.5, 6, 5};
    case Quantization::q6:
      return {6, 6.5, 8, 6};
    default:
      return {4, 4.625, 6, 4};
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
  return with_bits(role == Weight::Role::vocabulary ? budget.lm_head_bits : budget.bits,
                   super_block_for(weight.columns));
}

void narrow_untied_embeddings(Program& program, const Budget& budget) {
  std::set<WeightId> multiplied;
  for (const Op& op : program.body.ops) {
    if (const auto* matmul = std::get_if<MatMul>(&op)) {
      const WeightId id = matmul->parts.front().main.weight;
      if (program[id].role == Weight::Role::vocabulary) multiplied.insert(id);
    }
  }
  for (size_t id = 0; id < program.weights.size() && !multiplied.empty(); ++id) {
    Weight& weight = program.weights[id];
    if (weight.role == Weight::Role::vocabulary && !weight.format.is_float() &&
        !multiplied.contains(static_cast<WeightId>(id))) {
      weight.format = with_bits(budget.embedding_bits, super_block_for(weight.columns));
    }
  }
}

double padded_count(const Weight& weight) {
  return double{kPanelRows} * weight.panels() * round_up(weight.columns, kBlockColumns);
}

// Spends what the budget leaves, one bit at a time, where a byte saves the most KL divergence. A
// bit cuts a matrix's share of that to a quarter.
void widen_sensitive(Program& program, const Budget& budget) {
  constexpr int kMaxMoreBits = 2;
  struct Step {
    WeightId weight;
    int bits;
    double gain;
  };
  std::vector<Step> steps;
  double spare = 0;
  for (const auto [id, sensitivity] : estimate_sensitivities(program)) {
    const Weight& weight = program[id];
    spare += padded_count(weight) * budget.average_bits / 8 - static_cast<double>(weight.bytes());
    double gain = sensitivity / padded_count(weight);
    for (int more = 1; more <= kMaxMoreBits && gain > 0; ++more, gain /= 4) {
      steps.push_back({id, budget.bits + more, gain});
    }
  }
  std::ranges::stable_sort(steps, std::greater(), &Step::gain);
  for (const Step& step : steps) {
    Weight& weight = program.weights[static_cast<size_t>(step.weight)];
    Weight wider = weight;
    wider.format = with_bits(step.bits, super_block_for(weight.columns));
    const auto cost = static_cast<double>(wider.bytes() - weight.bytes());
    if (cost <= 0 || cost > spare) continue;
    spare -= cost;
    weight = wider;
  }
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
  if (quantization < Quantization::q4) return;
  narrow_untied_embeddings(program, budget_of(quantization));
  widen_sensitive(program, budget_of(quantization));
}

}  // namespace plait::program
