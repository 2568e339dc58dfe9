// The CPU matmul, both GEMV and GEMM. matmul() is the entry, and finish() is the fused epilogue.
//
// Weights are prepacked in panels of 32 interleaved rows (program/weight_format.h), as the operands
// of Goto and van de Geijn's GEMM are. A SIMD lane is therefore one output, and no horizontal sum
// is needed. Integer weights are never dequantized to floats. As in llama.cpp, the activations are
// quantized to 8 bits in blocks of 32, each block's dot product is taken in integers (block_dot.h),
// and one fused multiply-add applies both scales.
//
// With few tokens (decode), memory bandwidth is the limit, and weights are unpacked in registers as
// they arrive. With many (prefill), each block is unpacked once for all tokens. Integer sums are
// exact and blocks are added in ascending order on both paths, so the batch changes no bit.
#pragma once
#include "backend/cpu/kernels/block_dot.h"
#include "backend/cpu/kernels/lattice.h"
#include "backend/cpu/kernels/rows.h"
#include "backend/cpu/kernels/vectors.h"

namespace plait::backend::cpu::PLAIT_ISA {

// Weights are prefetched this far ahead, so that loading them from memory overlaps arithmetic.
inline constexpr std::int64_t kPrefetchBytes = 1152;

template <int bytes>
PLAIT_INLINE void prefetch_weights(const void* current, std::int64_t distance) {
  const std::uintptr_t ahead = reinterpret_cast<std::uintptr_t>(current) + distance;
  PLAIT_UNROLL
  for (int line = 0; line < bytes; line += kCacheLineBytes) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the address may lie past the weights' end.
    __builtin_prefetch(reinterpret_cast<const void*>(ahead + line));
  }
}

// The sums stay in the first-level cache between blocks. The panels advance side by side, because a
// core reads memory faster through several read streams than one.
template <QuantKind kind, int few>
void matmul_panels(int first_token, const PanelMatMul& job) {
  const WeightFormat format = *job.format;
  const int tokens = job.tokens;
  const int block_bytes = format.block_bytes();
  const int header_bytes = format.super_block_header_bytes();
  const std::int64_t panel_bytes = format.panel_bytes(job.columns);
  const std::int64_t all_bytes = panel_bytes * job.panels;
  const BlockReader reader(format.expanded());
  constexpr bool kMayBeLattice = kind.bits == 4 && kind.codebook_bits > 0;
  const ExpandBlock expand = kMayBeLattice ? expander_of(format.lattice) : nullptr;
  const std::uint32_t* points = expand ? program::points_of(format.lattice).data() : nullptr;
  ExpandedBlock expanded;

  const std::byte* block = job.first_panel;
  const std::byte* super_block = nullptr;
  const ActivationBlock* inputs = job.blocks + first_token;
  for (int column = 0, super_block_end = 0; column < job.columns; column += kBlockColumns) {
    if (column == super_block_end) {
      super_block = block;
      block += header_bytes;
      super_block_end += format.super_block;
    }
    // Near a panel's end, the prefetch moves on to the panel that takes its place in the next call.
    const bool near_end = block - job.first_panel + kPrefetchBytes >= panel_bytes;
    const std::int64_t distance = kPrefetchBytes + (near_end ? all_bytes - panel_bytes : 0);
    float* sums = job.sums + first_token * kPanelRows;
    for (std::int64_t panel = 0; panel < all_bytes; panel += panel_bytes) {
      constexpr int kLines = (kind.has_offset ? 2 : 1) + kind.bits * kPlaneBytes / kCacheLineBytes;
      prefetch_weights<kLines * kCacheLineBytes>(block + panel, distance);
      const std::byte* scales = super_block + panel;
      const std::byte* quants = block + panel;
      if (kMayBeLattice && expand != nullptr) {
        expand(points, scales, quants, column / kBlockColumns % 8, expanded);
        scales = reinterpret_cast<const std::byte*>(expanded.scales);
        quants = expanded.block;
      }
      add_block<kind, few>(reader, scales, quants, inputs, tokens, sums);
      sums += tokens * kPanelRows;
    }
    block += block_bytes;
    inputs += tokens;
  }
}

template <QuantKind kind>
struct GemvTile {
  template <int tokens>
  static void run(int first, const PanelMatMul& job) {
    matmul_panels<kind, tokens>(first, job);
  }
};

template <QuantKind kind>
void matmul_quants(const PanelMatMul& job) {
  // A second GEMV tile unpacks the weights again, which pays only where that is one step.
  constexpr int kGemvTiles = kind.bits % 4 == 0 && kind.codebook_bits == 0 ? 2 : 1;
  std::fill_n(job.sums, job.panels * job.tokens * kPanelRows, 0.0F);
  PanelMatMul some = job;
  for (int first = 0; first < job.panels; first += kPanelsAtOnce) {
    some.panels = std::min(job.panels - first, int{kPanelsAtOnce});
    if (some.tokens > kGemvTiles * kFewTokens) {
      matmul_panels<kind, 0>(0, some);
    } else if constexpr (kFewTokens > 0) {
      run_tiles<GemvTile<kind>, kFewTokens>(some.tokens, some);
    }
    some.first_panel += some.panels * some.format->panel_bytes(some.columns);
    some.sums += some.panels * some.tokens * kPanelRows;
  }
}

template <class Element>
struct FloatTile {
  static constexpr int kVectors = kPanelRows / kLanes;
  // More rows than this would compete for the same cache sets.
  static constexpr int kMaxTokens = std::min(8, kAccumulators / kVectors);

  template <int tokens>
  static void run(int first, const PanelMatMul& job) {
    const Element* weights[kVectors];
    PLAIT_UNROLL
    for (int at = 0; at < kVectors; ++at) {
      weights[at] = reinterpret_cast<const Element*>(job.first_panel) + at * kLanes;
    }
    const float* inputs = job.floats + std::ptrdiff_t{first} * job.columns;
    Floats sums[tokens][kVectors] = {};
    Lookahead nothing;
    constexpr int kStep = 4;
    for (int column = 0; column < job.columns; column += kStep) {
      if (first == 0) {
        prefetch_weights<kStep * kPanelRows * sizeof(Element)>(weights[0] + column * kPanelRows,
                                                               2 * kPrefetchBytes);
      }
      accumulate(sums, inputs, job.columns, weights, kPanelRows, {column, column + kStep}, nothing);
    }
    PLAIT_UNROLL
    for (int token = 0; token < tokens; ++token) {
      PLAIT_UNROLL
      for (int at = 0; at < kVectors; ++at) {
        store(job.sums + (first + token) * kPanelRows + at * kLanes, sums[token][at]);
      }
    }
  }
};

template <class Element>
void matmul_floats(const PanelMatMul& job) {
  PanelMatMul one = job;
  for (int panel = 0; panel < job.panels; ++panel) {
    run_tiles<FloatTile<Element>, FloatTile<Element>::kMaxTokens>(one.tokens, one);
    one.first_panel += one.format->panel_bytes(one.columns);
    one.sums += one.tokens * kPanelRows;
  }
}

template <size_t index = 0>
void matmul_integers(const QuantKind& kind, const PanelMatMul& job) {
  constexpr QuantKind kCompiled = program::kQuantKinds[index];
  if (kind == kCompiled) return matmul_quants<kCompiled>(job);
  PLAIT_CHECK(index + 1 < std::size(program::kQuantKinds));
  if constexpr (index + 1 < std::size(program::kQuantKinds)) matmul_integers<index + 1>(kind, job);
}

inline void matmul(const PanelMatMul& job) {
  if (job.format->bits == 32) return matmul_floats<float>(job);
  if (job.format->bits == 16) return matmul_floats<Half>(job);
  matmul_integers(job.format->kind(), job);
}

PLAIT_INLINE Floats with_bias(const float* sums, const float* bias, int column) {
  return bias != nullptr ? load(sums) + load(bias + column) : load(sums);
}

inline void finish(const PanelEpilogue& epilogue) {
  const PanelEpilogue end = epilogue;  // The stores below cannot alias this copy.
  for (std::ptrdiff_t token = 0; token < end.tokens; ++token) {
    for (int column = 0; column < end.panels * kPanelRows; column += kLanes) {
      const auto at = (column / kPanelRows * end.tokens + token) * kPanelRows + column % kPanelRows;
      Floats result = activate(end.activation, with_bias(end.sums + at, end.bias, column));
      if (end.factor_sums != nullptr)
        result *= with_bias(end.factor_sums + at, end.factor_bias, column);
      if (end.residual != nullptr) result += load(end.residual + token * end.stride + column);
      store(end.out + token * end.stride + column, result);
    }
  }
}

}  // namespace plait::backend::cpu::PLAIT_ISA
