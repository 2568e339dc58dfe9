// Kernels that multiply one panel of weights by some tokens.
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

// Weights are read from memory once and far ahead, so that loading overlaps arithmetic.
template <int bytes>
PLAIT_INLINE void prefetch_weights(const std::byte* current) {
  constexpr std::uintptr_t kDistanceBytes = 4096;
  const std::uintptr_t ahead = reinterpret_cast<std::uintptr_t>(current) + kDistanceBytes;
  PLAIT_UNROLL
  for (int line = 0; line < bytes; line += kCacheLineBytes) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the address may lie past the weights' end.
    __builtin_prefetch(reinterpret_cast<const void*>(ahead + line), 0, 2);
  }
}

// A block is unpacked once and stays in registers while every token streams past it; the sums wait
// in the first-level cache. So one loop serves any number of tokens, with no remainder to handle.
template <int bits, int groups, bool has_offset>
void multiply_codes(const PanelProduct& product) {
  const WeightFormat format = *product.format;
  const int tokens = product.tokens;
  const int block_bytes = format.block_bytes();
  const int header_bytes = format.span_header_bytes();
  float* const all_sums = product.sums;
  std::fill_n(all_sums, tokens * kPanelRows, 0.0F);

  const std::byte* block = product.panel;
  const std::byte* span = nullptr;
  const ActivationBlock* inputs = product.blocks;
  for (int column = 0, span_end = 0; column < product.columns; column += kBlockColumns) {
    if (column == span_end) {
      span = block;
      block += header_bytes;
      span_end += format.span;
    }
    prefetch_weights<bits * kPlaneBytes + (has_offset ? 2 : 1) * kCacheLineBytes>(block);
    for (int row = 0; row < kPanelRows; row += kCodeVectors * kLanes) {
      UnpackedBlock<groups> weights[kCodeVectors];
      PLAIT_UNROLL
      for (int at = 0; at < kCodeVectors; ++at) {
        unpack<bits, groups, has_offset>(format, span, block, row + at * kLanes, weights[at]);
      }
      float* sums = all_sums + row;
      for (const ActivationBlock* x = inputs; x != inputs + tokens; ++x, sums += kPanelRows) {
        Floats updated[kCodeVectors];
        PLAIT_UNROLL
        for (int at = 0; at < kCodeVectors; ++at) {
          updated[at] =
              add_block<bits, groups, has_offset>(weights[at], *x, load(sums + at * kLanes));
        }
        PLAIT_UNROLL
        for (int at = 0; at < kCodeVectors; ++at) store(sums + at * kLanes, updated[at]);
      }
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
      weights[at] = reinterpret_cast<const Element*>(product.panel) + at * kLanes;
    }
    const float* inputs = product.floats + std::ptrdiff_t{first} * product.columns;
    Floats sums[tokens][kVectors] = {};
    Lookahead nothing;
    constexpr int kStep = 4;
    for (int column = 0; column < product.columns; column += kStep) {
      if (first == 0) {
        prefetch_weights<kStep * kPanelRows * sizeof(Element)>(
            reinterpret_cast<const std::byte*>(weights[0] + column * kPanelRows));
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
  run_tiles<FloatTile<Element>, FloatTile<Element>::kMostTokens>(product.tokens, product);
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

PLAIT_INLINE Floats with_bias(const float* sums, const float* bias, int row) {
  return bias != nullptr ? load(sums + row) + load(bias + row) : load(sums + row);
}

inline void finish(const PanelEpilogue& epilogue) {
  const PanelEpilogue end = epilogue;  // A copy, which the stores below cannot alias.
  for (std::ptrdiff_t token = 0; token < end.tokens; ++token) {
    PLAIT_UNROLL
    for (int row = 0; row < kPanelRows; row += kLanes) {
      Floats result =
          activate(end.activation, with_bias(end.sums + token * kPanelRows, end.bias, row));
      if (end.factor_sums != nullptr) {
        result *= with_bias(end.factor_sums + token * kPanelRows, end.factor_bias, row);
      }
      if (end.residual != nullptr) result += load(end.residual + token * end.stride + row);
      store(end.out + token * end.stride + row, result);
    }
  }
}

}  // namespace plait::backend::cpu::PLAIT_ISA
