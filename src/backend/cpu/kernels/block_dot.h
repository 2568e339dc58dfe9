// The inner loop of the integer matmul: activation quantization, and the dot products of one block
// of activations with the quants of some rows. matmul.h describes the whole.
#pragma once
#include "backend/cpu/kernels/unpack.h"
#include "backend/cpu/kernels/vectors.h"

namespace plait::backend::cpu::PLAIT_ISA {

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

PLAIT_INLINE ActivationBlock::Correction correction_for(int zero_point, Floats quants,
                                                        float scale) {
  const Floats quad = sum_of_quads(quants);
  const float low = quad[0] + quad[1];
  const float high = quad[2] + quad[3];
  if (zero_point == 0) return {.real = (low + high) * scale};
  if (!std::isfinite(low + high)) return {.integer = 0};
  const int factor = -zero_point;
  if (!kNarrowSums) return {.integer = factor * static_cast<int>(low + high)};
  const auto lower = static_cast<std::uint16_t>(factor * static_cast<int>(low));
  return {.integer = factor * static_cast<int>(high) << 16 | lower};
}

inline void quantize(const ActivationForm& form, std::span<const float> in, ActivationBlock* out,
                     int out_stride) {
  constexpr int kVectors = kBlockColumns / kLanes;
  const int zero_point = form.zero_point;
  const int bits = std::bit_width(static_cast<unsigned>(zero_point));
  const bool by_halves =
      form.groups > 1 || (zero_point != 0 && bits < 8 && run_quads(bits, false, kQuads) < kQuads);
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
        correction_for(zero_point, by_halves ? halves[0] : halves[0] + halves[1], block.scale);
    if (by_halves) block.corrections[1] = correction_for(zero_point, halves[1], block.scale);
  }
}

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

// The dot products of one group of a block. An instruction set may overload this for its own
// Quants.
template <QuantKind kind, int vectors, int tokens, template <QuantKind, int> class Quants>
PLAIT_INLINE void sum_group(const Quants<kind, vectors>& quants, const ActivationBlock* x,
                            int group, Ints (&sums)[vectors][tokens]) {
  constexpr int kGroupQuads = kQuads / kind.groups;
  quants.begin_tile();
  sum_quads<kind.level_bits(), kind.has_offset, kGroupQuads>(quants, x, group * kGroupQuads, sums);
}

// One block of each token, as it was quantized.
struct PlainInputs {
  const ActivationBlock* blocks;

  PLAIT_INLINE PlainInputs(const ActivationBlock* x, int /*tokens*/) : blocks(x) {}
};

// How the GEMM path holds a block and its inputs, and the size of its register tile. An instruction
// set may specialize this.
template <QuantKind kind>
struct GemmTile {
  // At 8 bits a vector of quants may need more preparation, so it is used for more tokens at once.
  static constexpr int kVectors = std::min(kQuantVectors, kind.level_bits() == 8 ? 2 : 4);
  static constexpr int kTokens = std::min(4, 8 / kVectors);
  using Quants = UnpackedQuants<kind, kVectors>;
  using Inputs = PlainInputs;
};

// One block of `vectors` vectors of a panel's rows.
template <QuantKind kind, int vectors, class Quants>
class BlockOfRows {
 public:
  PLAIT_INLINE BlockOfRows(const BlockReader& reader, const float* super_block,
                           const std::byte* block, int row)
      : quants_{reader, block + reader.header_bytes + row * 4},
        factors_{reader, super_block, block, row} {}

  template <int tokens, class Input>
  PLAIT_INLINE void add_tile(const Input* x, float* sums) const {
    PLAIT_UNROLL
    for (int group = 0; group < kind.groups; ++group) {
      Ints dots[vectors][tokens];
      sum_group(quants_, x, group, dots);
      PLAIT_UNROLL
      for (int at = 0; at < vectors * tokens; ++at) {
        const int token = at / vectors;
        const int vector = at % vectors;
        float* place = sums + token * kPanelRows + vector * kLanes;
        Floats sum = fma(__builtin_convertvector(dots[vector][token], Floats),
                         factors_.scales[group][vector] * x[token].scale, load(place));
        if constexpr (kind.has_offset) {
          sum = fma(factors_.offsets[group][vector], splat(x[token].corrections[group].real), sum);
        }
        store(place, sum);
      }
    }
  }

  template <int tile, class Input>
  PLAIT_INLINE void add_tokens(const Input* x, int tokens, float* sums) const {
    for (; tokens >= tile; tokens -= tile, x += tile, sums += tile * kPanelRows) {
      add_tile<tile>(x, sums);
    }
    if constexpr (tile > 1) add_tokens<tile / 2>(x, tokens, sums);
  }

 private:
  Quants quants_;
  GroupFactors<kind, vectors> factors_;
};

// Adds one block of a panel to its sums. If `few` is not 0, this is the GEMV path: one tile takes
// that many tokens, with as many rows as fit in registers. Otherwise it is the GEMM path: rows are
// unpacked once, and used for all the tokens.
template <QuantKind kind, int few, class Input>
PLAIT_INLINE void add_block(const BlockReader& reader, const float* super_block,
                            const std::byte* block, const Input* x, int tokens, float* sums) {
  if constexpr (few > 0) {
    // Narrow sums that do not last a whole group need a second register each.
    constexpr int kGroupQuads = kQuads / kind.groups;
    constexpr bool kTwoRegisters =
        run_quads(kind.level_bits(), kind.has_offset, kGroupQuads) < kGroupQuads;
    constexpr unsigned kFitting = 2 * kAccumulators / 3 / (kTwoRegisters ? 2 : 1) / few;
    constexpr int kVectors = std::clamp<int>(std::bit_floor(kFitting), 1, kPanelRows / kLanes);
    for (int row = 0; row < kPanelRows; row += kVectors * kLanes) {
      BlockOfRows<kind, kVectors, PackedQuants<kind, kVectors>>(reader, super_block, block, row)
          .template add_tile<few>(x, sums + row);
    }
  } else {
    using Tile = GemmTile<kind>;
    for (int row = 0; row < kPanelRows; row += Tile::kVectors * kLanes) {
      BlockOfRows<kind, Tile::kVectors, typename Tile::Quants>(reader, super_block, block, row)
          .template add_tokens<Tile::kTokens>(x, tokens, sums + row);
    }
  }
}

}  // namespace plait::backend::cpu::PLAIT_ISA
