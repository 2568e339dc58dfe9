// Expands a block of a lattice (program/lattice.h) to four-bit quants, for all rows of a panel.
#pragma once
#include "backend/cpu/kernels/unpack.h"

namespace plait::backend::cpu::PLAIT_ISA {

// A super-block of WeightFormat::expanded().
struct alignas(kCacheLineBytes) ExpandedBlock {
  float scales[kPanelRows];
  std::byte block[2 * kPanelRows + 4 * kPlaneBytes];
};

// `within` is the block's place in its super-block.
template <program::Lattice lattice>
void expand_block(const std::uint32_t* points, const std::byte* super_block, const std::byte* block,
                  int within, ExpandedBlock& out) {
  using Signs = program::LatticeShape::Signs;
  constexpr program::LatticeShape kShape = program::shape_of(lattice);
  constexpr int kHeaderBytes = kShape.header_bytes();
  constexpr std::uint32_t kEachNibble = 0x11111111;
  for (int row = 0; row < kPanelRows; row += kLanes) {
    const std::byte* planes = block + kHeaderBytes * kPanelRows + row * 4;
    Words fields{};
    PLAIT_UNROLL
    for (int at = 0; at < kHeaderBytes; ++at) {
      fields |= load_unsigned(block + at * kPanelRows + row) << (8 * at);
    }
    Words signs{};
    if constexpr (kShape.has_sign_plane()) signs = load_plane(planes, kShape.planes() - 1);
    if constexpr (kShape.signs == Signs::even) {
      fields |= signs >> 28 << (8 * kHeaderBytes);
      // The top nibble gets the exclusive or of all eight, its own old value included.
      Words parity = signs ^ signs << 16;
      parity ^= parity << 8;
      parity ^= parity << 4;
      signs ^= parity & 0xF0000000;
    } else if constexpr (kShape.signs == Signs::per_point) {
      signs = (fields >> kShape.signs_at() & 15) * kEachNibble;
    } else if constexpr (kShape.signs == Signs::per_block) {
      signs = -(fields >> kShape.signs_at() & 1);
    } else if constexpr (kShape.has_header_nibble()) {
      const Words nibbles = load_plane(super_block + kPanelRows * sizeof(Half) + row * 4, 0);
      fields |= nibbles >> (4 * within) << (8 * kHeaderBytes);
    }

    constexpr int kPointsPerPlane = kShape.points / 4;
    std::byte* expanded = out.block + kShape.groups * kPanelRows + row * 4;
    PLAIT_UNROLL
    for (int plane = 0; plane < 4; ++plane) {
      Words quants = signs << (3 - plane) & 8 * kEachNibble;
      PLAIT_UNROLL
      for (int part = 0; part < kPointsPerPlane; ++part) {
        const int at = plane * kPointsPerPlane + part;
        const Words high = fields >> (at * kShape.high_bits) & ((1U << kShape.high_bits) - 1);
        const Words low = load_plane(planes, at / 4) >> (at % 4 * 8) & 0xFF;
        quants |= gather(points, low | high << 8) << (4 * part);
      }
      *reinterpret_cast<LooseWords*>(expanded + plane * kPlaneBytes) = quants;
    }

    store(out.scales + row, load(reinterpret_cast<const Half*>(super_block) + row) * kShape.factor);
    PLAIT_UNROLL
    for (int group = 0; group < kShape.groups; ++group) {
      const Words scale = fields >> (kShape.scales_at() + group * kShape.scale_bits) &
                          ((1U << kShape.scale_bits) - 1);
      store_low_bytes(reinterpret_cast<std::int8_t*>(out.block) + group * kPanelRows + row,
                      2 * scale + 1);
    }
  }
}

using ExpandBlock = void (*)(const std::uint32_t*, const std::byte*, const std::byte*, int,
                             ExpandedBlock&);

// Returns null for Lattice::none.
template <int index = 1>
ExpandBlock expander_of(program::Lattice lattice) {
  if constexpr (index == program::kLattices) {
    return nullptr;
  } else {
    constexpr auto kLattice = static_cast<program::Lattice>(index);
    return lattice == kLattice ? expand_block<kLattice> : expander_of<index + 1>(lattice);
  }
}

}  // namespace plait::backend::cpu::PLAIT_ISA
