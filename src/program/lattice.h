// Vector quantization: weights stored as points of a fixed lattice, four or eight at a time.
#pragma once
#include <array>
#include <cstdint>
#include <span>
#include <string_view>

namespace plait::program {

// The levels that quants stand for, where they are not evenly spaced. It fits one byte shuffle.
using Codebook = std::array<std::int8_t, 16>;

// These are the lattices of GGUF's types. `ternary` is every run of eight trits.
enum class Lattice : std::uint8_t {
  none,
  iq2_xxs,
  iq2_xs,
  iq2_s,
  iq3_xxs,
  iq3_s,
  iq1_s,
  iq1_m,
  ternary
};
inline constexpr int kLattices = 9;

// A lattice's block expands to 32 quants of four bits: three from a point, under one sign bit.
// Its planes hold the low bytes of the points' indices, then any plane of signs. There, bit p of
// nibble n is the sign of nibble n in expanded plane p.
//
// All else is in one number, the block's fields. From its lowest bit, it has the high bits of each
// index, any signs that have no plane, and an s for each group, whose sub-scale is 2s + 1. The
// block's header has its low bytes. Where `has_spare_nibble`, the next four bits are the top of the
// plane of signs, or else the block's nibble of a word that follows the super-block's scales.
struct LatticeShape {
  enum class Signs : std::uint8_t {
    none,
    per_block,
    per_point,
    per_weight,
    even,  // Per weight, and the last of each eight makes their count even.
  };

  std::string_view name;
  int points;  // A block has this many.
  int high_bits;
  Signs signs;
  int groups;
  int scale_bits;
  float factor;  // It multiplies the super-block's scale.
  Codebook codebook;

  constexpr bool has_sign_plane() const { return signs >= Signs::per_weight; }
  constexpr int planes() const { return points / 4 + (has_sign_plane() ? 1 : 0); }
  constexpr int signs_at() const { return points * high_bits; }
  constexpr int scales_at() const {
    return signs_at() + (signs == Signs::per_point ? points : signs == Signs::per_block ? 1 : 0);
  }
  constexpr bool has_header_nibble() const { return signs == Signs::none; }
  constexpr bool has_spare_nibble() const { return signs == Signs::even || has_header_nibble(); }
  constexpr int header_bytes() const {
    return (scales_at() + groups * scale_bits - (has_spare_nibble() ? 4 : 0) + 7) / 8;
  }
};

inline constexpr std::array<LatticeShape, kLattices> kLatticeShapes = [] {
  using Signs = LatticeShape::Signs;
  constexpr Codebook kIq2 = {8, 25, 43, 0, 0, 0, 0, 0, -8, -25, -43};
  constexpr Codebook kIq3Xxs = {4,  12,  20,  28,  36,  44,  52,  62,
                                -4, -12, -20, -28, -36, -44, -52, -62};
  constexpr Codebook kIq3S = {1, 3, 5, 7, 9, 11, 13, 15, -1, -3, -5, -7, -9, -11, -13, -15};
  // In eighths: -1, 0 or 1, moved up or, under the sign bit, down by one eighth.
  constexpr Codebook kIq1 = {-7, 1, 9, 0, 0, 0, 0, 0, -9, -1, 7};
  return std::array<LatticeShape, kLattices>{{
      {"none", 0, 0, Signs::per_block, 1, 0, 1, {}},
      {"iq2_xxs", 4, 0, Signs::even, 1, 4, 0.125F, kIq2},
      {"iq2_xs", 4, 1, Signs::even, 2, 4, 0.125F, kIq2},
      {"iq2_s", 4, 2, Signs::per_weight, 2, 4, 0.125F, kIq2},
      {"iq3_xxs", 8, 0, Signs::even, 1, 4, 0.25F, kIq3Xxs},
      {"iq3_s", 8, 1, Signs::per_weight, 1, 4, 1, kIq3S},
      {"iq1_s", 4, 3, Signs::per_block, 1, 3, 0.125F, kIq1},
      {"iq1_m", 4, 3, Signs::per_point, 2, 3, 0.125F, kIq1},
      {"ternary", 4, 5, Signs::none, 1, 0, 1, {-1, 0, 1}},
  }};
}();

constexpr const LatticeShape& shape_of(Lattice lattice) {
  return kLatticeShapes[static_cast<int>(lattice)];
}

// Gives a point for every index, as a word of an expanded plane: its first four weights are the
// bytes' low nibbles, and any others the high ones.
std::span<const std::uint32_t> points_of(Lattice lattice);

// One row of one block.
struct LatticeBlock {
  std::array<int, 8> indices{};
  std::uint32_t signs = 0;      // There is a bit for each column, whatever the shape stores.
  std::array<int, 2> scales{};  // Each group has its s.
};

// Gives the 32 quants, which index the codebook.
std::array<std::uint8_t, 32> expand(Lattice lattice, const LatticeBlock& block);

// A block's bits as they are stored.
struct PackedLatticeBlock {
  std::array<std::uint32_t, 3> planes{};
  std::uint32_t fields = 0;  // A nibble that the plane of signs holds is left out.
};

PackedLatticeBlock pack(Lattice lattice, const LatticeBlock& block);
LatticeBlock unpack(Lattice lattice, const PackedLatticeBlock& packed);

}  // namespace plait::program
