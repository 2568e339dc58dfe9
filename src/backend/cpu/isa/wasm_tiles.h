// WebAssembly's tiles of the integer matmul.
//
// The compiler and the linker both turn straight code into expression trees, so that one chain of
// sums ends before the next begins, and browsers keep that order. An unrolled tile would spill all
// of its operands. The tiles here are real loops, whose bodies fit the registers in any order.
//
// An instruction set defines:
//   weight_operand(), input_operand()  Prepare quads, once for all their uses.
//   add_products()                     Is add_dot() on those.
//   shortfall()                        Gives what that leaves out of each quad's sum, at 8 bits.
#pragma once
#include "backend/cpu/kernels/block_dot.h"

namespace plait::backend::cpu::PLAIT_ISA {

// The sums of one group of a block.
template <QuantKind kind>
struct GroupSums {
  static constexpr int kBits = kind.level_bits();
  static constexpr int kGroupQuads = kQuads / kind.groups;
  // Narrow sums that would not last the whole group are widened after each quad.
  static constexpr bool kOneRun = run_quads(kBits, kind.has_offset, kGroupQuads) == kGroupQuads;
  using Weights = decltype(weight_operand<kBits>(Words{}));
  using Inputs = decltype(input_operand<kBits>(Ints{}));

  PLAIT_INLINE static Ints add(Ints sums, Weights weights, Inputs inputs) {
    return kOneRun ? add_products(sums, weights, inputs)
                   : sums + widen(add_products(Ints{}, weights, inputs));
  }
  PLAIT_INLINE static Ints finish(Ints sums) { return kOneRun ? widen(sums) : sums; }
};

// An ActivationBlock, with its quants as operands.
template <QuantKind kind>
struct PreparedBlock {
  using Sums = GroupSums<kind>;
  static constexpr int kParts = Sums::Inputs::kParts;

  std::int32_t words[kParts][kQuads];
  std::int32_t starts[kind.groups];  // Each group's sums start from this.
  float scale;
  std::array<ActivationBlock::Correction, 2> corrections;

  PLAIT_INLINE void prepare(const ActivationBlock& x) {
    scale = x.scale;
    if (kind.has_offset) corrections = x.corrections;
    Ints missing[kind.groups] = {};
    PLAIT_UNROLL
    for (int half = 0; half < 2; ++half) {
      const auto inputs = input_operand<Sums::kBits>(wasm_v128_load(&x.quants[16 * half]));
      PLAIT_UNROLL
      for (int part = 0; part < kParts; ++part) {
        wasm_v128_store(&words[part][4 * half], inputs.parts[part]);
      }
      if constexpr (Sums::kBits == 8) missing[half * kind.groups / 2] += shortfall(inputs);
    }
    PLAIT_UNROLL
    for (int group = 0; group < kind.groups; ++group) {
      if (Sums::kBits == 8 || kind.has_offset) {
        starts[group] = __builtin_reduce_add(missing[group]);
      } else if (Sums::kOneRun) {
        starts[group] = x.corrections[group].integer;
      } else {
        const Ints halves = widen(wasm_v128_load64_zero(&x.corrections));
        starts[group] = halves[0] + halves[1];
      }
    }
  }

  PLAIT_INLINE Ints start(int group) const {
    return kind.has_offset ? Ints{} : Ints{} + starts[group];
  }
  PLAIT_INLINE typename Sums::Inputs quad(int index) const {
    typename Sums::Inputs inputs;
    PLAIT_UNROLL
    for (int part = 0; part < kParts; ++part) inputs.parts[part] = Ints{} + words[part][index];
    return inputs;
  }
};

// One block of some vectors of rows, as operands in the first-level cache.
template <QuantKind kind, int vectors>
struct PreparedQuants {
  typename GroupSums<kind>::Weights quads[kQuads][vectors];

  PLAIT_INLINE PreparedQuants(const BlockReader& reader, const std::byte* planes) {
#pragma nounroll
    for (int vector = 0; vector < vectors; ++vector) {
      const PackedQuants<kind, 1> packed{reader, planes + vector * sizeof(Words)};
      PLAIT_UNROLL
      for (int quad = 0; quad < kQuads; ++quad) {
        quads[quad][vector] = weight_operand<kind.level_bits()>(packed.at(0, quad));
      }
    }
  }
};

template <QuantKind kind, int vectors, int tokens>
PLAIT_INLINE void sum_group(const PreparedQuants<kind, vectors>& quants,
                            const PreparedBlock<kind>* x, int group,
                            Ints (&sums)[vectors][tokens]) {
  using Sums = GroupSums<kind>;
  PLAIT_UNROLL
  for (int at = 0; at < vectors * tokens; ++at) {
    sums[at / tokens][at % tokens] = x[at % tokens].start(group);
  }
#pragma nounroll
  for (int step = 0; step < Sums::kGroupQuads; ++step) {
    const int quad = group * Sums::kGroupQuads + step;
    const auto* weights = opaque(quants.quads[quad]);
    // The blocks' first quad is this one, when they are seen from here.
    const auto* inputs = reinterpret_cast<const PreparedBlock<kind>*>(opaque(&x->words[0][quad]));
    PLAIT_UNROLL
    for (int at = 0; at < vectors * tokens; ++at) {
      Ints& sum = sums[at / tokens][at % tokens];
      sum = Sums::add(sum, weights[at / tokens], inputs[at % tokens].quad(0));
    }
  }
  PLAIT_UNROLL
  for (int at = 0; at < vectors * tokens; ++at) {
    sums[at / tokens][at % tokens] = Sums::finish(sums[at / tokens][at % tokens]);
  }
}

template <QuantKind kind>
requires true struct GemmTile<kind> {
  static constexpr int kVectors = 4;
  static constexpr int kTokens = 2;
  using Quants = PreparedQuants<kind, kVectors>;

  struct Inputs {
    PreparedBlock<kind> blocks[kChunkTokens];

    PLAIT_INLINE Inputs(const ActivationBlock* x, int tokens) {
      for (int token = 0; token < tokens; ++token) blocks[token].prepare(x[token]);
    }
  };
};

// Where a plane holds whole quants, the GEMV has sums for all rows and reads the planes in order,
// which the hardware prefetches best. Otherwise it takes one vector of rows at a time.
constexpr int gemv_vectors(QuantKind kind) { return kind.bits % 4 == 0 ? kPanelRows / kLanes : 1; }

template <QuantKind kind, int vectors>
PLAIT_INLINE void sum_group(const PackedQuants<kind, vectors>& quants, const PreparedBlock<kind>* x,
                            int group, Ints (&sums)[vectors][1]) {
  using Sums = GroupSums<kind>;
  constexpr int kStep = vectors == 1 ? Sums::kGroupQuads : 8 / kind.bits;
  PLAIT_UNROLL
  for (int vector = 0; vector < vectors; ++vector) sums[vector][0] = x->start(group);
#pragma nounroll
  for (int step = 0; step < Sums::kGroupQuads; step += kStep) {
    const int first = group * Sums::kGroupQuads + step;
    const PackedQuants<kind, vectors> plane{quants.reader,
                                            opaque(quants.planes + first / kStep * kPlaneBytes)};
    PLAIT_UNROLL
    for (int at = 0; at < vectors * kStep; ++at) {
      const int quad = first + at % kStep;
      const Words weights = vectors == 1 ? quants.at(0, quad) : plane.at(at / kStep, at % kStep);
      Ints& sum = sums[at / kStep][0];
      sum = Sums::add(sum, weight_operand<Sums::kBits>(weights), x->quad(quad));
    }
  }
  PLAIT_UNROLL
  for (int vector = 0; vector < vectors; ++vector) sums[vector][0] = Sums::finish(sums[vector][0]);
}

// Being constrained, this overload is preferred to block_dot.h's.
template <QuantKind kind, int few, class Input>
requires(few == 1) PLAIT_INLINE
    void add_block(const BlockReader& reader, const float* super_block, const std::byte* block,
                   const Input* x, int /*tokens*/, float* sums) {
  constexpr int kVectors = gemv_vectors(kind);
  PreparedBlock<kind> inputs;
  inputs.prepare(*x);
#pragma nounroll
  for (int row = 0; row < kPanelRows; row += kVectors * kLanes) {
    const BlockOfRows<kind, kVectors, PackedQuants<kind, kVectors>> rows(
        reader, opaque(super_block), opaque(block), row);
    // Many scales have to wait in memory, or they would push the sums out of the registers.
    (kVectors > 1 ? opaque(&rows) : &rows)->template add_tile<1>(&inputs, opaque(sums + row));
  }
}

}  // namespace plait::backend::cpu::PLAIT_ISA
