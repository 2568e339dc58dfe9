// What the two halves of a LoRA update share: finding a row's factor, and reading the panels that
// program/low_rank.h describes. A workgroup takes one row, so all its threads have one adapter.
#include "gpu/kernels/common.glsl"
READS(0, int, table)
READS(1, uint, factors)
TAKES(LowRankParameters)

CONST int kFactorScaleWords = 16;

struct Factor {
  bool is_mine;  // Otherwise the row is past the end, or another dispatch takes it.
  int rank;      // It is 0 if the row's adapter has no update here.
  int at;
};

FN Factor find_factor(int row) {
  const int adapter = row < table[kStepRows] ? table[table[kStepAdaptersAt] + row] : -1;
  const int index = adapter - op.first_listed;
  uint entry = 0u;
  // A variable index would make CUDA copy all of the parameters to each thread's stack.
  UNROLL for (int each = 0; each < kListedAdapters; ++each) {
    if (each == index) entry = op.listed[each];
  }
  Factor factor;
  factor.is_mine = adapter >= op.first_adapter && adapter < op.end_adapter;
  factor.rank = int(entry & ((1u << kListedRankBits) - 1u));
  factor.at = int(entry >> kListedRankBits) * kListedUnitWords;
  return factor;
}

// In these three, `quad` counts the factor's rows in fours. A column of a panel has `bits` words.
FN int factor_panel_at(Factor factor, int quad) {
  return factor.at + quad / 8 * (kFactorScaleWords + factor.rank * op.bits);
}

FN vec4 factor_scales(Factor factor, int quad) {
  vec4 scales;
  UNROLL for (int each = 0; each < 4; ++each) {
    const uint pair = factors[factor_panel_at(factor, quad) + quad % 4 * 4 + each];
    scales[each] = uintBitsToFloat(quad % 8 < 4 ? pair << 16 : pair & 0xFFFF0000u);
  }
  return scales;
}

FN vec4 factor_elements(Factor factor, int quad, int column) {
  const int at =
      factor_panel_at(factor, quad) + kFactorScaleWords + column * op.bits + quad % 8 * op.bits / 8;
  vec4 elements;
  UNROLL for (int each = 0; each < 4; ++each) {
    const uint word = factors[at + each * op.bits / 32];
    elements[each] = op.bits == 8    ? float(int(word << (24 - 8 * each)) >> 24)
                     : op.bits == 32 ? uintBitsToFloat(word)
                     : each % 2 == 0 ? low_half(word)
                                     : high_half(word);
  }
  return elements;
}
