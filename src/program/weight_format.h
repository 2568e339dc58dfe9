// The one family of layouts that every weight matrix is kept in.
#pragma once
#include <algorithm>
#include <cstdint>

#include "base/types.h"
#include "program/lattice.h"

namespace plait::program {

// A matrix is stored as panels of 32 rows, interleaved so that each SIMD lane is one output. Rows
// and columns are padded with zeros, so kernels need no remainder loops.
inline constexpr int kPanelRows = 32;
inline constexpr int kBlockColumns = 32;

enum class SubScaleType : std::uint8_t {
  int8,
  uint4,  // One byte holds a sub-scale, and above it a sub-offset.
  e4m3,   // An 8-bit float, with no sign and no NaN.
  e8m0,   // Two to the power of the byte less 128.
};

// What the inner loop of a kernel depends on.
struct QuantKind {
  int bits;
  int groups;  // A block has this many.
  bool has_offset = false;
  int codebook_bits = 0;  // If not 0, there is a codebook, whose levels take this many bits.

  bool operator==(const QuantKind&) const = default;

  constexpr int level_bits() const { return codebook_bits > 0 ? codebook_bits : bits; }
};

// Every back end has kernels for these, and for no others.
inline constexpr QuantKind kQuantKinds[] = {
    {4, 1},           {4, 2},           {5, 1},           {6, 1},           {6, 2},
    {8, 1},           {2, 2, true},     {4, 1, true},     {4, 2, true},     {5, 1, true},
    {1, 1, false, 5}, {2, 1, false, 5}, {2, 2, false, 6}, {3, 1, false, 5}, {3, 2, false, 6},
    {4, 1, false, 5}, {4, 2, false, 6}, {4, 1, false, 8}, {4, 2, false, 8}};

// In the float formats (32 or 16 bits), a panel is [column][row].
//
// The integer formats have two levels of scales, as llama.cpp's k-quants do. A panel is a run of
// super-blocks, each of `super_block` columns:
//   super-block  scale[32 rows], then offset[32] if has_offset, as half floats or, if wide_scales,
//                as floats; then super_block / 32 blocks
//   block        if has_sub_scales, for each group: the bytes sub_scale[32], then sub_offset[32] if
//                has_offset and their type is int8; then `bits` planes of quants
//   plane        [32 rows][4 bytes]. A quad is four consecutive columns, and a block has eight.
//                A quant's low 1, 2, 4 or 8 bits come first: each byte of a plane holds those of as
//                many quads as fit, quad 0 lowest. Any higher bits follow in the same way.
// Quants are unsigned. A quant's level is codebook[quant], or quant - zero_point() in a format that
// has no codebook. A weight is dequantized as
//   (scale * sub_scale) * level + offset * sub_offset,
// where sub_scale and sub_offset are 1 in a format that has none.
//
// A lattice's blocks are as lattice.h says. Kernels turn each into a block of expanded().
struct WeightFormat {
  int bits = 32;
  int super_block = kBlockColumns;  // Columns under one float scale: a multiple of 32.
  int group = kBlockColumns;        // Columns under one sub-scale: 32 or 16.
  bool has_sub_scales = false;
  bool has_offset = false;
  bool wide_scales = false;
  SubScaleType sub_scale_type = SubScaleType::int8;
  Lattice lattice = Lattice::none;
  Codebook codebook{};  // All zeros mean that there is none. Its first two levels differ.

  bool operator==(const WeightFormat&) const = default;

  constexpr bool is_float() const { return bits >= 16; }
  constexpr bool is_lattice() const { return lattice != Lattice::none; }
  constexpr bool has_codebook() const { return codebook[0] != codebook[1]; }
  constexpr int groups() const { return kBlockColumns / group; }

  // Small levels are faster on CPUs that have no 8-bit dot product: a group's sum fits 16 bits.
  constexpr int codebook_bits() const {
    if (!has_codebook()) return 0;
    const int small = group == kBlockColumns ? 5 : 6;
    const auto [lowest, highest] = std::ranges::minmax(codebook);
    return std::max<int>(-lowest, highest + 1) <= 1 << (small - 1) ? small : 8;
  }
  constexpr QuantKind kind() const {
    return {is_lattice() ? 4 : bits, groups(), has_offset, codebook_bits()};
  }
  // Kernels multiply unsigned numbers, which are the levels plus this.
  constexpr int zero_point() const { return has_offset ? 0 : 1 << (kind().level_bits() - 1); }

  constexpr WeightFormat expanded() const {
    if (!is_lattice()) return *this;
    return {.bits = 4,
            .group = group,
            .has_sub_scales = true,
            .wide_scales = true,
            .codebook = codebook};
  }

  constexpr int scale_bytes() const {
    return is_float() ? 0 : kPanelRows * (wide_scales ? 4 : 2) * (has_offset ? 2 : 1);
  }
  constexpr int super_block_header_bytes() const {
    return scale_bytes() + (shape_of(lattice).has_header_nibble() ? kPanelRows * 4 : 0);
  }
  constexpr int block_header_bytes() const {
    if (is_lattice()) return kPanelRows * shape_of(lattice).header_bytes();
    const int per_group = has_offset && sub_scale_type == SubScaleType::int8 ? 2 : 1;
    return has_sub_scales ? kPanelRows * groups() * per_group : 0;
  }
  constexpr int block_bytes() const {
    return block_header_bytes() + kPanelRows * kBlockColumns * bits / 8;
  }
  constexpr int super_block_bytes() const {
    return super_block_header_bytes() + super_block / kBlockColumns * block_bytes();
  }
  constexpr std::int64_t panel_bytes(int columns) const {
    return std::int64_t{ceil_div(columns, super_block)} * super_block_bytes();
  }
};

constexpr WeightFormat lattice_format(Lattice lattice) {
  const LatticeShape& shape = shape_of(lattice);
  return {.bits = shape.planes(),
          .super_block = 8 * kBlockColumns,
          .group = kBlockColumns / shape.groups,
          .has_sub_scales = true,
          .lattice = lattice,
          .codebook = shape.codebook};
}

inline constexpr WeightFormat kF32{.bits = 32};
inline constexpr WeightFormat kF16{.bits = 16};
inline constexpr WeightFormat kQ8{.bits = 8};
inline constexpr WeightFormat kQ6{.bits = 6};
inline constexpr WeightFormat kQ4{.bits = 4};

// Whether the back ends have kernels for it.
constexpr bool is_supported(const WeightFormat& format) {
  if (format.is_float()) return format == kF32 || format == kF16;
  if (format.is_lattice()) return format == lattice_format(format.lattice);
  if (format.super_block <= 0 || format.super_block % kBlockColumns != 0) return false;
  if (format.group != kBlockColumns && format.group != kBlockColumns / 2) return false;
  if (format.sub_scale_type == SubScaleType::uint4 && !format.has_offset) return false;
  if (format.sub_scale_type > SubScaleType::uint4 && !format.has_codebook()) return false;
  if (format.sub_scale_type != SubScaleType::int8 && !format.has_sub_scales) return false;
  return std::ranges::find(kQuantKinds, format.kind()) != std::end(kQuantKinds);
}

}  // namespace plait::program
