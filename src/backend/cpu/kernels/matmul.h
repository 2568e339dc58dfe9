// Kernels that multiply panels of weights by some tokens.
#pragma once
#include "backend/cpu/kernels/codes.h"
#include "backend/cpu/kernels/rows.h"
#include "backend/cpu/kernels/vectors.h"

namespace plait::backend::cpu::PLAIT_ISA {

// Weights come from memory, and are asked for ahead so that loading overlaps arithmetic.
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

// The sums wait in the first-level cache between blocks. The panels advance side by side, because a
// core reads several streams from memory faster than one.
template <int bits, int groups, bool has_offset, int few>
void multiply_streams(int first_token, const PanelProduct& product) {
  const WeightFormat format = *product.format;
  const int tokens = product.tokens;
  const int block_bytes = format.block_bytes();
  const int header_bytes = format.super_block_header_bytes();
  const std::int64_t panel_bytes = format.panel_bytes(product.columns);
  const std::int64_t all_bytes = panel_bytes * product.panels;

  const std::byte* block = product.first_panel;
  const std::byte* super_block = nullptr;
  const ActivationBlock* inputs = product.blocks + first_token;
  for (int column = 0, super_block_end = 0; column < product.columns; column += kBlockColumns) {
    if (column == super_block_end) {
      super_block = block;
      block += header_bytes;
      super_block_end += format.super_block;
    }
    // Near a panel's end, what comes next is the start of its place in the following panels.
    const bool near_end = block - product.first_panel + kPrefetchBytes >= panel_bytes;
    const std::int64_t distance = kPrefetchBytes + (near_end ? all_bytes - panel_bytes : 0);
    float* sums = product.sums + first_token * kPanelRows;
    for (std::int64_t panel = 0; panel < all_bytes; panel += panel_bytes) {
      prefetch_weights<bits * kPlaneBytes + (has_offset ? 2 : 1) * kCacheLineBytes>(block + panel,
                                                                                    distance);
      add_block<bits, groups, has_offset, few>(format, super_block + panel, block + panel, inputs,
                                               tokens, sums);
      sums += tokens * kPanelRows;
    }
    block += block_bytes;
    inputs += tokens;
  }
}

template <int bits, int groups, bool has_offset>
struct CodeTile {
  template <int tokens>
  static void run(int first, const PanelProduct& product) {
    multiply_streams<bits, groups, has_offset, tokens>(first, product);
  }
};

template <int bits, int groups, bool has_offset>
void multiply_codes(const PanelProduct& product) {
  std::fill_n(product.sums, product.panels * product.tokens * kPanelRows, 0.0F);
  PanelProduct some = product;
  for (int first = 0; first < product.panels; first += kPanelStreams) {
    some.panels = std::min(product.panels - first, int{kPanelStreams});
    // Two tiles unpack twice, which costs too much at 5 and 6 bits.
    if (some.tokens > (bits % 4 == 0 ? 2 : 1) * kFewTokens) {
      multiply_streams<bits, groups, has_offset, 0>(0, some);
    } else if constexpr (kFewTokens > 0) {
      run_tiles<CodeTile<bits, groups, has_offset>, kFewTokens>(some.tokens, some);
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
  static void run(int first, const PanelProduct& product) {
    const Element* weights[kVectors];
    PLAIT_UNROLL
    for (int at = 0; at < kVectors; ++at) {
      weights[at] = reinterpret_cast<const Element*>(product.first_panel) + at * kLanes;
    }
    const float* inputs = product.floats + std::ptrdiff_t{first} * product.columns;
    Floats sums[tokens][kVectors] = {};
    Lookahead nothing;
    constexpr int kStep = 4;
    for (int column = 0; column < product.columns; column += kStep) {
      if (first == 0) {
        prefetch_weights<kStep * kPanelRows * sizeof(Element)>(weights[0] + column * kPanelRows,
                                                               2 * kPrefetchBytes);
      }
      accumulate(sums, inputs, product.columns, weights, kPanelRows, {column, column + kStep},
                 nothing);
    }
    PLAIT_UNROLL
    for (int token = 0; token < tokens; ++token) {
      PLAIT_UNROLL
      for (int at = 0; at < kVectors; ++at) {
        store(product.sums + (first + token) * kPanelRows + at * kLanes, sums[token][at]);
      }
    }
  }
};

template <class Element>
void multiply_floats(const PanelProduct& product) {
  PanelProduct one = product;
  for (int panel = 0; panel < product.panels; ++panel) {
    run_tiles<FloatTile<Element>, FloatTile<Element>::kMaxTokens>(one.tokens, one);
    one.first_panel += one.format->panel_bytes(one.columns);
    one.sums += one.tokens * kPanelRows;
  }
}

template <int bits>
void multiply_integers(const PanelProduct& product) {
  const bool whole = product.format->group == kBlockColumns;
  if (!product.format->has_offset) {
    return whole ? multiply_codes<bits, 1, false>(product)
                 : multiply_codes<bits, 2, false>(product);
  }
  PLAIT_CHECK(bits < 8);
  if constexpr (bits < 8) {
    return whole ? multiply_codes<bits, 1, true>(product) : multiply_codes<bits, 2, true>(product);
  }
}

inline void multiply(const PanelProduct& product) {
  switch (product.format->bits) {
    case 4:
      return multiply_integers<4>(product);
    case 5:
      return multiply_integers<5>(product);
    case 6:
      return multiply_integers<6>(product);
    case 8:
      return multiply_integers<8>(product);
    case 16:
      return multiply_floats<Half>(product);
    default:
      PLAIT_CHECK(product.format->bits == 32);
      return multiply_floats<float>(product);
  }
}

PLAIT_INLINE Floats with_bias(const float* sums, const float* bias, int column) {
  return bias != nullptr ? load(sums) + load(bias + column) : load(sums);
}

inline void finish(const PanelEpilogue& epilogue) {
  const PanelEpilogue end = epilogue;  // A copy, which the stores below cannot alias.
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
