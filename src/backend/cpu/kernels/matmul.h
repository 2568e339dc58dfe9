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

// One read stream is prefetched this far ahead, so that loading it overlaps arithmetic.
inline constexpr std::int64_t kPrefetchBytes = 4608;

template <int bytes>
PLAIT_INLINE void prefetch_weights(const void* current, std::int64_t distance) {
  const std::uintptr_t ahead = reinterpret_cast<std::uintptr_t>(current) + distance;
  PLAIT_UNROLL
  for (int line = 0; line < bytes; line += kCacheLineBytes) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the address may lie past the weights' end.
    __builtin_prefetch(reinterpret_cast<const void*>(ahead + line));
  }
}

// A super-block's scales and offsets as floats, which all of its blocks use.
template <QuantKind kind>
struct alignas(kCacheLineBytes) SuperBlockFactors {
  static constexpr int kCount = kPanelRows * (kind.has_offset ? 2 : 1);

  template <class Element>
  PLAIT_INLINE void read(const std::byte* super_block) {
    PLAIT_UNROLL
    for (int at = 0; at < kCount; at += kLanes) {
      store(floats + at, load(reinterpret_cast<const Element*>(super_block) + at));
    }
  }

  float floats[kCount];
};

// What a call works out once from its format.
struct PanelLayout {
  BlockReader reader;
  int block_bytes;
  int header_bytes;
  std::int64_t panel_bytes;
  ExpandBlock expand;  // It is null unless the format is a lattice.
  const std::uint32_t* points;

  PLAIT_INLINE PanelLayout(const WeightFormat& format, int columns)
      : reader(format.expanded()),
        block_bytes(format.block_bytes()),
        header_bytes(format.super_block_header_bytes()),
        panel_bytes(format.panel_bytes(columns)),
        expand(expander_of(format.lattice)),
        points(expand ? program::points_of(format.lattice).data() : nullptr) {}
};

// The panels advance side by side, and the sums stay in the first-level cache between blocks.
template <QuantKind kind, int few>
[[gnu::noinline]] void matmul_panels(int first_token, const PanelMatMul& callers_job,
                                     const PanelLayout& callers_layout) {
  const PanelMatMul job = callers_job;  // The stores below cannot alias these copies.
  const auto [reader, block_bytes, header_bytes, panel_bytes, expand, points] = callers_layout;
  const int super_block_columns = job.format->super_block;
  const bool wide_scales = job.format->wide_scales;
  const int tokens = job.tokens;
  const std::int64_t ahead = kPrefetchBytes / std::min(job.panels, 4);
  constexpr bool kMayBeLattice = kind.bits == 4 && kind.codebook_bits > 0;
  constexpr int kBlockBytes = kind.bits * kPlaneBytes + kCacheLineBytes * (1 + kind.has_offset);
  ExpandedBlock expanded;
  SuperBlockFactors<kind> factors[kPanelsAtOnce];

  const std::byte* block = job.first_panel;
  const std::byte* super_block = nullptr;
  const ActivationBlock* inputs = job.blocks + first_token;
  for (int column = 0, super_block_end = 0; column < job.columns; column += kBlockColumns) {
    if (column == super_block_end) {
      super_block = block;
      block += header_bytes;
      super_block_end += super_block_columns;
      for (int panel = 0; panel < job.panels; ++panel) {
        const std::byte* from = super_block + panel * panel_bytes;
        wide_scales ? factors[panel].template read<float>(from)
                    : factors[panel].template read<Half>(from);
      }
    }
    // Near a panel's end, the prefetch moves on to the panel that takes its place in the next call.
    const bool near_end = block - job.first_panel + ahead >= panel_bytes;
    const std::int64_t distance = ahead + (near_end ? (job.panels - 1) * panel_bytes : 0);
    std::conditional_t<few == 0, typename GemmTile<kind>::Inputs, PlainInputs> x(inputs, tokens);
    float* sums = job.sums + first_token * kPanelRows;
    for (int panel = 0; panel < job.panels; ++panel, sums += tokens * kPanelRows) {
      const float* scales = factors[panel].floats;
      const std::byte* quants = block + panel * panel_bytes;
      prefetch_weights<kBlockBytes>(quants, distance);
      if (kMayBeLattice && expand != nullptr) [[unlikely]] {
        expand(points, super_block + panel * panel_bytes, quants, column / kBlockColumns % 8,
               expanded);
        scales = expanded.scales;
        quants = expanded.block;
      }
      add_block<kind, few>(reader, scales, quants, x.blocks, tokens, sums);
    }
    block += block_bytes;
    inputs += tokens;
  }
}

template <QuantKind kind>
struct GemvTile {
  template <int tokens>
  static void run(int first, const PanelMatMul& job, const PanelLayout& layout) {
    matmul_panels<kind, tokens>(first, job, layout);
  }
};

template <QuantKind kind>
void matmul_quants(const PanelMatMul& job) {
  // A second GEMV tile unpacks the weights again, which pays only where that is one step.
  constexpr int kGemvTiles = kLanes < 16 && kind.bits % 4 == 0 && kind.codebook_bits == 0 ? 2 : 1;
  // With many tokens, it matters more that panels share the loads of their inputs.
  const bool side_by_side = (kCanPrefetch && job.side_by_side) || job.tokens > kChunkTokens / 4;
  const PanelLayout layout(*job.format, job.columns);
  std::fill_n(job.sums, job.panels * job.tokens * kPanelRows, 0.0F);
  PanelMatMul some = job;
  for (int first = 0; first < job.panels; first += some.panels) {
    some.panels = std::min(job.panels - first, side_by_side ? int{kPanelsAtOnce} : 1);
    if (some.tokens > kGemvTiles * kFewTokens) {
      matmul_panels<kind, 0>(0, some, layout);
    } else if constexpr (kFewTokens > 0) {
      run_tiles<GemvTile<kind>, kFewTokens>(some.tokens, some, layout);
    }
    some.first_panel += some.panels * layout.panel_bytes;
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
    // If there are several tiles, each fetches its share of the next panel. Otherwise the first
    // would wait for memory, which would then stand idle during the rest.
    constexpr int kStepLines = kStep * kPanelRows * sizeof(Element) / kCacheLineBytes;
    const int first_line = kStepLines * first / job.tokens;
    const int lines =
        tokens < job.tokens ? kStepLines * (first + tokens) / job.tokens - first_line : 0;
    std::uintptr_t ahead = reinterpret_cast<std::uintptr_t>(weights[0]) +
                           first_line * kCacheLineBytes +
                           sizeof(Element) * kPanelRows * job.columns;
    for (int column = 0; column < job.columns; column += kStep) {
      for (int line = 0; line < lines; ++line) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr): the address may lie past the weights' end.
        __builtin_prefetch(reinterpret_cast<const void*>(ahead + line * kCacheLineBytes), 0, 2);
      }
      ahead += kStepLines * kCacheLineBytes;
      if (first == 0) {
        prefetch_weights<kStep * kPanelRows * sizeof(Element)>(weights[0] + column * kPanelRows,
                                                               kPrefetchBytes);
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
  constexpr int kTokensAhead = 6;      // The hardware does not prefetch rows that lie so far apart.
  const PanelEpilogue end = epilogue;  // The stores below cannot alias this copy.
  for (std::ptrdiff_t token = 0; token < end.tokens; ++token) {
    for (int column = 0; column < end.panels * kPanelRows; column += kLanes) {
      if (token + kTokensAhead < end.tokens && column * sizeof(float) % kCacheLineBytes == 0) {
        const std::ptrdiff_t ahead = (token + kTokensAhead) * end.stride + column;
        __builtin_prefetch(end.out + ahead, 1);
        if (end.residual != nullptr) __builtin_prefetch(end.residual + ahead);
      }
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
