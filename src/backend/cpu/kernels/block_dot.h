// The inner loop of the integer matmul: activation quantization, and the dot products of one block
// of activations with the quants of some rows. matmul.h describes the whole.
#pragma once
#include "backend/cpu/kernels/vectors.h"

namespace plait::backend::cpu::PLAIT_ISA {
using program::kBlockColumns;
using program::kPanelRows;
using program::WeightFormat;

inline constexpr int kQuads = kBlockColumns / 4;
inline constexpr int kPlaneBytes = kPanelRows * 4;
inline constexpr std::uint32_t kEachByte = 0x01010101;

// Returns how many quads one chain of sums can take before it must be widened. A 16-bit sum gains
// two terms of at most 127 * 2^bits from each quad, or half of that if it started with the
// correction for the zero point: it may then wrap on the way, and still end right.
constexpr int run_quads(int bits, bool has_offset, int group_quads) {
  if (!kNarrowSums) return group_quads;
  return bits == 8 ? 1 : std::min(group_quads, (has_offset ? 128 : 256) >> bits);
}

// Lane i of the first four gets the sum of the lanes i, i + 4 and so on.
template <int half = kLanes / 2>
PLAIT_INLINE Floats sum_of_quads(Floats x) {
  if constexpr (half < 4) {
    return x;
  } else {
    return sum_of_quads<half / 2>(x + shift_down<half>(x));
  }
}

PLAIT_INLINE ActivationBlock::Correction correction_for(const WeightFormat& format, Floats quants,
                                                        float scale) {
  const Floats quad = sum_of_quads(quants);
  const float low = quad[0] + quad[1];
  const float high = quad[2] + quad[3];
  if (format.has_offset) return {.real = (low + high) * scale};
  if (!std::isfinite(low + high)) return {.integer = 0};
  const int factor = -format.zero_point();
  if (!kNarrowSums) return {.integer = factor * static_cast<int>(low + high)};
  const auto lower = static_cast<std::uint16_t>(factor * static_cast<int>(low));
  return {.integer = factor * static_cast<int>(high) << 16 | lower};
}

inline void quantize(const WeightFormat& format, std::span<const float> in, ActivationBlock* out,
                     int out_stride) {
  constexpr int kVectors = kBlockColumns / kLanes;
  const bool by_halves =
      format.group < kBlockColumns ||
      (!format.has_offset && format.bits < 8 && run_quads(format.bits, false, kQuads) < kQuads);
  for (size_t first = 0; first < in.size(); first += kBlockColumns) {
    ActivationBlock& block = out[first / kBlockColumns * out_stride];
    const float* x = &in[first];
    Floats magnitudes{};
    PLAIT_UNROLL
    for (int at = 0; at < kVectors; ++at) {
      magnitudes = max(magnitudes, abs(load(x + at * kLanes)));
    }
    const float amax = max_of(magnitudes);
    const float inverse = amax > kNegligibleActivation ? kMaxActivationQuant / amax : 0;
    block.scale = amax / kMaxActivationQuant;

    Floats halves[2] = {};  // These are small integers, so their sums are exact in any order.
    PLAIT_UNROLL
    for (int at = 0; at < kVectors; ++at) {
      const Floats shifted =
          fma(load(x + at * kLanes), splat(inverse), splat(math::kRoundingShift));
      store_low_bytes(&block.quants[at * kLanes], (Words)shifted);
      halves[2 * at / kVectors] += shifted - math::kRoundingShift;
    }
    block.corrections[0] =
        correction_for(format, by_halves ? halves[0] : halves[0] + halves[1], block.scale);
    if (by_halves) block.corrections[1] = correction_for(format, halves[1], block.scale);
  }
}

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

// One block of some vectors of rows, unpacked as it is multiplied.
template <int bits, int vectors>
struct PackedQuants {
  const std::byte* planes;

  PLAIT_INLINE Words at(int vector, int quad) const {
    return unpack_quad<bits>(planes + vector * kLanes * 4, quad);
  }
  PLAIT_INLINE void begin_tile() const {}
};

// The same block, unpacked beforehand: into registers if it fits, or else into the first-level
// cache.
template <int bits, int vectors>
struct UnpackedQuants {
  static constexpr bool kInRegisters = vectors == 1 || vectors * kQuads <= kAccumulators;

  Words quants[vectors][kQuads];

  PLAIT_INLINE explicit UnpackedQuants(const std::byte* planes) {
    PLAIT_UNROLL
    for (int vector = 0; vector < vectors; ++vector) {
      PLAIT_UNROLL
      for (int quad = 0; quad < kQuads; ++quad) {
        quants[vector][quad] = PackedQuants<bits, vectors>{planes}.at(vector, quad);
      }
    }
  }

  // Left to itself, the compiler copies cached quants to the stack and reloads them for each token.
  PLAIT_INLINE void begin_tile() const {
    if constexpr (!kInRegisters) asm volatile("" : : "r"(this) : "memory");
  }
  PLAIT_INLINE Words at(int vector, int quad) const {
    auto loaded = (Ints)quants[vector][quad];
    if constexpr (!kInRegisters) pin(loaded);
    return (Words)loaded;
  }
};

template <int vectors, class Element>
PLAIT_INLINE void load_vectors(const std::byte* from, int first, Floats (&out)[vectors]) {
  PLAIT_UNROLL
  for (int vector = 0; vector < vectors; ++vector) {
    out[vector] = load(reinterpret_cast<const Element*>(from) + first + vector * kLanes);
  }
}

// For each group of a block, the scales of `vectors` vectors of rows, or their offsets.
template <int groups, int vectors>
struct GroupFactors {
  Floats values[groups][vectors];

  // `first` counts from the start of the super-block's scales, and of a group's sub-scales.
  PLAIT_INLINE void read(const WeightFormat& format, const std::byte* super_block,
                         const std::byte* block, int first, int group_stride) {
    Floats shared[vectors];
    format.wide_scales ? load_vectors<vectors, float>(super_block, first, shared)
                       : load_vectors<vectors, Half>(super_block, first, shared);
    PLAIT_UNROLL
    for (int group = 0; group < groups; ++group) {
      std::copy_n(shared, vectors, values[group]);
      if (!format.has_sub_scales) continue;
      load_vectors<vectors, std::int8_t>(block, first + group * group_stride, values[group]);
      PLAIT_UNROLL
      for (int vector = 0; vector < vectors; ++vector) values[group][vector] *= shared[vector];
    }
  }
};

// The register tile of every integer matmul. For each row and token, it sums activation * (quant -
// zero point) over `quads` quads. The chains of sums advance in turn, to hide their latency.
template <int bits, bool has_offset, int quads, int vectors, int tokens, class Quants>
PLAIT_INLINE void sum_quads(const Quants& quants, const ActivationBlock* x, int first_quad,
                            Ints (&sums)[vectors][tokens]) {
  constexpr int kRun = run_quads(bits, has_offset, quads);
  constexpr bool kCorrected = !has_offset && (bits < 8 || !kSignedQuants);
  Ints chains[vectors][tokens];
  PLAIT_UNROLL
  for (int step = 0; step < quads; ++step) {
    const int quad = first_quad + step;
    Words weights[vectors];
    PLAIT_UNROLL
    for (int vector = 0; vector < vectors; ++vector) weights[vector] = quants.at(vector, quad);
    PLAIT_UNROLL
    for (int token = 0; token < tokens; ++token) {
      const int start = kCorrected ? x[token].corrections[quad / kRun].integer : 0;
      PLAIT_UNROLL
      for (int vector = 0; vector < vectors; ++vector) {
        Ints sum = step % kRun == 0 ? Ints{} + start : Ints{chains[vector][token]};
        sum = add_dot<bits>(sum, weights[vector], {x[token].quants.data(), quad});
        const bool ends_run = (step + 1) % kRun == 0;
        if (ends_run) sum = step < kRun ? widen(sum) : sums[vector][token] + widen(sum);
        pin(sum);
        chains[vector][token] = sum;
        if (ends_run) sums[vector][token] = sum;
      }
    }
  }
}

// One block of `vectors` vectors of a panel's rows.
template <int bits, int groups, bool has_offset, int vectors, template <int, int> class Quants>
class BlockOfRows {
 public:
  PLAIT_INLINE BlockOfRows(const WeightFormat& format, const std::byte* super_block,
                           const std::byte* block, int row)
      : quants_{block + (format.has_sub_scales ? groups * kGroupBytes : 0) + row * 4} {
    scales_.read(format, super_block, block, row, kGroupBytes);
    if constexpr (has_offset)
      offsets_.read(format, super_block, block, kPanelRows + row, kGroupBytes);
  }

  template <int tokens>
  PLAIT_INLINE void add_tile(const ActivationBlock* x, float* sums) const {
    quants_.begin_tile();
    PLAIT_UNROLL
    for (int group = 0; group < groups; ++group) {
      Ints dots[vectors][tokens];
      sum_quads<bits, has_offset, kQuads / groups>(quants_, x, group * kQuads / groups, dots);
      PLAIT_UNROLL
      for (int at = 0; at < vectors * tokens; ++at) {
        const int token = at / vectors;
        const int vector = at % vectors;
        float* place = sums + token * kPanelRows + vector * kLanes;
        Floats sum = fma(__builtin_convertvector(dots[vector][token], Floats),
                         scales_.values[group][vector] * x[token].scale, load(place));
        if constexpr (has_offset) {
          sum = fma(offsets_.values[group][vector], splat(x[token].corrections[group].real), sum);
        }
        store(place, sum);
      }
    }
  }

  template <int tile>
  PLAIT_INLINE void add_tokens(const ActivationBlock* x, int tokens, float* sums) const {
    for (; tokens >= tile; tokens -= tile, x += tile, sums += tile * kPanelRows) {
      add_tile<tile>(x, sums);
    }
    if constexpr (tile > 1) add_tokens<tile / 2>(x, tokens, sums);
  }

 private:
  // This is the size of one group's sub-scales.
  static constexpr int kGroupBytes = kPanelRows * (has_offset ? 2 : 1);

  Quants<bits, vectors> quants_;
  GroupFactors<groups, vectors> scales_;
  GroupFactors<groups, vectors> offsets_;
};

// Adds one block of a panel to its sums. If `few` is not 0, this is the GEMV path: one tile takes
// that many tokens, with as many rows as fit in registers. Otherwise it is the GEMM path: rows are
// unpacked once, and used for all the tokens.
template <int bits, int groups, bool has_offset, int few>
PLAIT_INLINE void add_block(const WeightFormat& format, const std::byte* super_block,
                            const std::byte* block, const ActivationBlock* x, int tokens,
                            float* sums) {
  if constexpr (few > 0) {
    // Narrow sums that do not last a whole group need a second register each.
    constexpr bool kTwoRegisters = run_quads(bits, has_offset, kQuads / groups) < kQuads / groups;
    constexpr unsigned kFitting = 2 * kAccumulators / 3 / (kTwoRegisters ? 2 : 1) / few;
    constexpr int kVectors = std::clamp<int>(std::bit_floor(kFitting), 1, kPanelRows / kLanes);
    for (int row = 0; row < kPanelRows; row += kVectors * kLanes) {
      BlockOfRows<bits, groups, has_offset, kVectors, PackedQuants>(format, super_block, block, row)
          .template add_tile<few>(x, sums + row);
    }
  } else {
    // At 8 bits a vector of quants may need more preparation, so it is used for more tokens at
    // once.
    constexpr int kVectors = std::min(kQuantVectors, bits == 8 ? 2 : 4);
    constexpr int kTokens = std::min(4, 8 / kVectors);
    for (int row = 0; row < kPanelRows; row += kVectors * kLanes) {
      BlockOfRows<bits, groups, has_offset, kVectors, UnpackedQuants>(format, super_block, block,
                                                                      row)
          .template add_tokens<kTokens>(x, tokens, sums + row);
    }
  }
}

}  // namespace plait::backend::cpu::PLAIT_ISA
