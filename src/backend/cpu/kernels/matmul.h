// Kernels that multiply panels of weights by some tokens.
#pragma once
#include "backend/cpu/kernels/rows.h"
#include "backend/cpu/kernels/vectors.h"

namespace plait::backend::cpu::PLAIT_ISA {
using program::kBlockColumns;
using program::kPanelRows;
using program::WeightFormat;

inline constexpr int kQuads = kBlockColumns / 4;
inline constexpr int kPlaneBytes = kPanelRows * 4;
inline constexpr std::uint32_t kEachByte = 0x01010101;

inline void quantize(const WeightFormat& format, std::span<const float> in, ActivationBlock* out,
                     int out_stride) {
  constexpr int kVectors = kBlockColumns / kLanes;
  for (size_t first = 0; first < in.size(); first += kBlockColumns) {
    ActivationBlock& block = out[first / kBlockColumns * out_stride];
    const float* x = &in[first];
    Floats magnitudes{};
    PLAIT_UNROLL
    for (int at = 0; at < kVectors; ++at) {
      magnitudes = max(magnitudes, abs(load(x + at * kLanes)));
    }
    const float most = max_of(magnitudes);
    const float inverse = most > kNegligibleActivation ? kLargestActivationCode / most : 0;
    block.scale = most / kLargestActivationCode;

    Floats halves[2] = {};  // Small integers, so their sums are exact in any order.
    PLAIT_UNROLL
    for (int at = 0; at < kVectors; ++at) {
      const Floats shifted =
          fma(load(x + at * kLanes), splat(inverse), splat(math::kRoundingShift));
      store_low_bytes(&block.codes[at * kLanes], (Words)shifted);
      halves[2 * at / kVectors] += shifted - math::kRoundingShift;
    }
    if (format.group == kBlockColumns) halves[0] += halves[1];
    for (int group = 0; group * format.group < kBlockColumns; ++group) {
      const float sum = sum_of(halves[group]);
      if (format.has_offset) {
        block.corrections[group].real = sum * block.scale;
      } else {
        block.corrections[group].integer =
            std::isfinite(sum) ? -format.zero_code() * static_cast<int>(sum) : 0;
      }
    }
  }
}

// One block of one vector of rows, ready to multiply.
template <int groups>
struct UnpackedBlock {
  Words codes[kQuads];
  Floats scales[groups];
  Floats offsets[groups];
};

PLAIT_INLINE Words load_plane(const std::byte* planes, int plane) {
  return *reinterpret_cast<const LooseWords*>(planes + plane * kPlaneBytes);
}

template <int bits>
PLAIT_INLINE Words unpack_quad(const std::byte* planes, int quad) {
  if constexpr (bits == 8) return load_plane(planes, quad);
  const Words low = load_plane(planes, quad / 2) >> (quad % 2 * 4) & 0x0F * kEachByte;
  if constexpr (bits == 4) return low;
  constexpr int kHighBits = bits - 4;
  const int shift = quad * kHighBits % 8;
  const Words high = load_plane(planes, 4 + quad * kHighBits / 8);
  return low | ((shift < 4 ? high << (4 - shift) : high >> (shift - 4)) &
                (((1U << kHighBits) - 1) << 4) * kEachByte);
}

PLAIT_INLINE Floats load_span_value(const WeightFormat& format, const std::byte* span, int index) {
  return format.wide_scales ? load(reinterpret_cast<const float*>(span) + index)
                            : load(reinterpret_cast<const Half*>(span) + index);
}

template <int bits, int groups, bool has_offset>
PLAIT_INLINE void unpack(const WeightFormat& format, const std::byte* span, const std::byte* block,
                         int row, UnpackedBlock<groups>& out) {
  PLAIT_UNROLL
  for (int group = 0; group < groups; ++group) {
    out.scales[group] = load_span_value(format, span, row);
    if constexpr (has_offset) out.offsets[group] = load_span_value(format, span, kPanelRows + row);
    if (!format.has_multipliers) continue;
    const auto* multipliers = reinterpret_cast<const std::int8_t*>(block) + row;
    out.scales[group] *= load(multipliers);
    if constexpr (has_offset) out.offsets[group] *= load(multipliers + kPanelRows);
    block += kPanelRows * (has_offset ? 2 : 1);
  }
  PLAIT_UNROLL
  for (int quad = 0; quad < kQuads; ++quad) {
    out.codes[quad] = unpack_quad<bits>(block + row * 4, quad);
  }
}

template <int bits, int groups, bool has_offset>
PLAIT_INLINE Floats add_block(const UnpackedBlock<groups>& weights, const ActivationBlock& x,
                              Floats sums) {
  constexpr int kGroupQuads = kQuads / groups;
  PLAIT_UNROLL
  for (int group = 0; group < groups; ++group) {
    const Ints products = dot<bits, kGroupQuads>(weights.codes + group * kGroupQuads,
                                                 &x.codes[group * kGroupQuads * 4],
                                                 has_offset ? 0 : x.corrections[group].integer);
    sums = fma(__builtin_convertvector(products, Floats), weights.scales[group] * x.scale, sums);
    if constexpr (has_offset) {
      sums = fma(weights.offsets[group], splat(x.corrections[group].real), sums);
    }
  }
  return sums;
}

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

template <int bits, int groups, bool has_offset>
PLAIT_INLINE void add_token(const UnpackedBlock<groups> (&weights)[kCodeVectors],
                            const ActivationBlock& x, float* sums) {
  Floats updated[kCodeVectors];
  PLAIT_UNROLL
  for (int at = 0; at < kCodeVectors; ++at) {
    updated[at] = add_block<bits, groups, has_offset>(weights[at], x, load(sums + at * kLanes));
  }
  PLAIT_UNROLL
  for (int at = 0; at < kCodeVectors; ++at) store(sums + at * kLanes, updated[at]);
}

// A block is unpacked once and stays in registers while every token streams past it; the sums wait
// in the first-level cache. So one loop serves any number of tokens. The panels advance side by
// side, because a core reads several streams from memory faster than one.
template <int bits, int groups, bool has_offset>
void multiply_codes(const PanelProduct& product) {
  const WeightFormat format = *product.format;
  const int tokens = product.tokens;
  const int block_bytes = format.block_bytes();
  const int header_bytes = format.span_header_bytes();
  const std::int64_t panel_bytes = format.panel_bytes(product.columns);
  const std::int64_t all_bytes = panel_bytes * product.panels;
  std::fill_n(product.sums, product.panels * tokens * kPanelRows, 0.0F);

  const std::byte* block = product.first_panel;
  const std::byte* span = nullptr;
  const ActivationBlock* inputs = product.blocks;
  for (int column = 0, span_end = 0; column < product.columns; column += kBlockColumns) {
    if (column == span_end) {
      span = block;
      block += header_bytes;
      span_end += format.span;
    }
    // Near a panel's end, what comes next is the start of its place in the following panels.
    const bool near_end = block - product.first_panel + kPrefetchBytes >= panel_bytes;
    const std::int64_t distance = kPrefetchBytes + (near_end ? all_bytes - panel_bytes : 0);
    float* sums = product.sums;
    for (std::int64_t panel = 0; panel < all_bytes; panel += panel_bytes) {
      prefetch_weights<bits * kPlaneBytes + (has_offset ? 2 : 1) * kCacheLineBytes>(block + panel,
                                                                                    distance);
      for (int row = 0; row < kPanelRows; row += kCodeVectors * kLanes) {
        UnpackedBlock<groups> weights[kCodeVectors];
        PLAIT_UNROLL
        for (int at = 0; at < kCodeVectors; ++at) {
          unpack<bits, groups, has_offset>(format, span + panel, block + panel, row + at * kLanes,
                                           weights[at]);
        }
        for (int token = 0; token < tokens; ++token) {
          add_token<bits, groups, has_offset>(weights, inputs[token],
                                              sums + token * kPanelRows + row);
        }
      }
      sums += tokens * kPanelRows;
    }
    block += block_bytes;
    inputs += tokens;
  }
}

template <class Element>
struct FloatTile {
  static constexpr int kVectors = kPanelRows / kLanes;
  // More rows than this would compete for the same cache sets.
  static constexpr int kMostTokens = std::min(8, kAccumulators / kVectors);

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
    run_tiles<FloatTile<Element>, FloatTile<Element>::kMostTokens>(one.tokens, one);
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
