#include "program/format_choice.h"

namespace plait::program {
namespace {

WeightFormat choose_format(Quantization quantization, const Weight& weight) {
  const Weight::Role role = weight.role;
  // A table of positions is small, and only one row of it is read per token.
  if (quantization == Quantization::f32 || role == Weight::Role::vector ||
      role == Weight::Role::positions) {
    return kF32;
  }
  if (quantization == Quantization::f16 || weight.tensor.meets_outliers) return kF16;
  if (quantization == Quantization::q8) return kQ8;
  // Errors in the output head reach the logits with nothing to average them out.
  return role == Weight::Role::vocabulary ? kQ6 : kQ4;
}

}  // namespace

void choose_formats(Program& program, Quantization quantization) {
  for (Weight& weight : program.weights) weight.format = choose_format(quantization, weight);
}

}  // namespace plait::program
