#include "backend/gpu/panel_layout.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "program/panel.h"

namespace plait::backend::gpu {
namespace {
using program::kBlockColumns;
using program::kPanelRows;
using program::LatticeShape;
using program::SubScaleType;

static_assert(kPanelSize == kPanelRows);
static_assert(static_cast<uint>(SubScaleType::e4m3) == kE4m3SubScales &&
              static_cast<uint>(SubScaleType::e8m0) == kE8m0SubScales);
constexpr int kLineWords = 32;  // A GPU's caches have lines of 128 bytes.

int low_planes(const program::WeightFormat& format) {
  if (format.bits < 4) return 0;
  return format.bits == 8 ? 8 : 4;
}

// Only 2-bit quants have kernels for sub-scales of four bits. Beside wider ones, bytes cost little.
uint coding_of(const program::WeightFormat& format) {
  if (format.has_codebook()) return kWithCodebook;
  if (!format.has_offset) return kSigned;
  const bool has_nibbles = format.sub_scale_type == SubScaleType::uint4 && format.bits == 2;
  return has_nibbles ? kWithNibbleOffsets : kWithOffsets;
}

int index_bits(const LatticeShape& shape) { return 8 + shape.high_bits; }

int code_sign_bits(const LatticeShape& shape) {
  if (shape.has_sign_plane()) return shape.signs == LatticeShape::Signs::even ? 7 : 8;
  return shape.signs == LatticeShape::Signs::none ? 0 : 1;
}

int two_code_bits(const LatticeShape& shape) {
  const int shared = shape.signs == LatticeShape::Signs::per_block ? 1 : 0;
  return shape.points / 2 * index_bits(shape) + 2 * code_sign_bits(shape) - shared;
}

// These two give the bits of one row of a block, and so the words of all its rows.
int block_quant_bits(const program::WeightFormat& format) {
  return format.is_lattice() ? 2 * two_code_bits(shape_of(format.lattice))
                             : kBlockColumns * format.bits;
}

int block_sub_scale_bits(const program::WeightFormat& format) {
  if (format.is_lattice()) return shape_of(format.lattice).scale_bits > 0 ? 4 * format.groups() : 0;
  return format.has_sub_scales ? format.groups() * (coding_of(format) == kWithOffsets ? 16 : 8) : 0;
}

void set_bits(std::byte* bytes, std::int64_t first, std::uint32_t bits) {
  bytes += first / 8;
  for (auto rest = std::uint64_t{bits} << first % 8; rest != 0; rest >>= 8) {
    *bytes++ |= static_cast<std::byte>(rest);
  }
}

// Reorders the fields of each byte, which have one or two bits, so that the even ones come first.
std::uint32_t separate_quads(std::uint32_t plane, int field_bits) {
  const auto swap = [&](std::uint32_t lower, int distance) {
    const std::uint32_t differences = (plane ^ plane >> distance) & lower;
    plane ^= differences | differences << distance;
  };
  if (field_bits == 1) swap(0x22222222, 1);
  swap(0x0C0C0C0C, 2);
  return plane;
}

// Flipping a quant's top bit subtracts the zero point. This returns the top bits that a plane
// holds.
std::uint32_t sign_bits(const program::WeightFormat& format, int plane) {
  if (coding_of(format) != kSigned) return 0;
  if (format.bits == 8) return 0x80808080;
  if (format.bits == 4) return 0x88888888;
  if (plane < low_planes(format)) return 0;
  return format.bits == 5 ? 0xFFFFFFFF : 0xAAAAAAAA;
}

}  // namespace

PanelLayout::PanelLayout(const program::Weight& matrix)
    : format_(matrix.format), blocks_(ceil_div(matrix.columns, kBlockColumns)) {
  if (!is_supported(format_)) {
    fail("The GPU has no kernel for {}, whose weights have {} bits in groups of {}.",
         matrix.tensor.name, format_.bits, format_.group);
  }
  const int loaded_blocks = round_up(blocks_, kRoundUnits);
  offsets_.high_bits_at = blocks_ * low_planes(format_) * kPanelRows;
  offsets_.scales_at = blocks_ * block_quant_bits(format_);
  const int scales_end =
      offsets_.scales_at + ceil_div(loaded_blocks * kBlockColumns, format_.super_block) *
                               (format_.scale_bytes() / static_cast<int>(kWordBytes));
  // What follows a panel may serve as other sub-scales, but as exponents it could overflow.
  const int scaled_blocks = format_.sub_scale_type == SubScaleType::e8m0 ? loaded_blocks : blocks_;
  const int end = scales_end + scaled_blocks * block_sub_scale_bits(format_);
  offsets_.sub_scales_at = end > scales_end ? scales_end : -1;
  offsets_.vectors = round_up(end, kLineWords) / 4;
  offsets_.has_wide_scales = format_.wide_scales;
  offsets_.super_blocks_per_block = (1 << 30) / (format_.super_block / kBlockColumns);
}

std::int64_t PanelLayout::panel_bytes() const { return kVectorBytes * offsets_.vectors; }

std::int64_t PanelLayout::overrun_bytes() const {
  const int blocks = format_.is_float() ? 0 : round_up(blocks_, kRoundUnits) - blocks_;
  return kWordBytes * blocks * std::max(low_planes(format_), 4) * kPanelRows;
}

std::vector<std::uint32_t> PanelLayout::kernel_constants(int tile) const {
  const auto word = [](auto value) { return static_cast<std::uint32_t>(value); };
  // Groups without sub-scales differ in nothing, but 2-bit offsets have kernels only for two.
  const int groups = format_.has_sub_scales || format_.bits < 4 ? format_.groups() : 1;
  std::vector<std::uint32_t> constants = {format_.is_lattice() ? kLatticeBits : word(format_.bits),
                                          word(groups), coding_of(format_), word(tile)};
  if (!format_.has_codebook()) return constants;
  const auto levels = std::bit_cast<std::array<std::uint32_t, 4>>(format_.codebook);
  const LatticeShape& shape = shape_of(format_.lattice);
  constants.insert(constants.end(), {levels[0], levels[1], levels[2], levels[3],
                                     word(format_.sub_scale_type), word(two_code_bits(shape)),
                                     word(index_bits(shape)), word(-std::ilogb(shape.factor))});
  return constants;
}

template <int ElementBytes>
void PanelLayout::repack_floats(const std::byte* panel, int row, std::byte* out) const {
  constexpr int kPerVector = kVectorBytes / ElementBytes;
  for (std::int64_t column = 0; column < std::int64_t{blocks_} * kBlockColumns; ++column) {
    const std::int64_t vector = column / kPerVector * kPanelRows + row;
    std::memcpy(out + vector * kVectorBytes + column % kPerVector * ElementBytes,
                panel + (column * kPanelRows + row) * ElementBytes, ElementBytes);
  }
}

void PanelLayout::repack_super_block_scale(const std::byte* header, int super_block, int row,
                                           std::byte* out) const {
  const std::int64_t size = format_.wide_scales ? 4 : 2;
  const int count = format_.has_offset ? 2 : 1;
  std::byte* to =
      out + offsets_.scales_at * kWordBytes + size * count * (super_block * kPanelRows + row);
  for (int at = 0; at < count; ++at) {
    std::memcpy(to + at * size, header + (at * kPanelRows + row) * size, size);
  }
}

void PanelLayout::repack_sub_scales(const std::byte* header, int block, int row,
                                    std::byte* out) const {
  if (!format_.has_sub_scales) return;
  const int stored = format_.block_header_bytes() / kPanelRows;
  const int bytes = block_sub_scale_bits(format_) / 8;
  std::byte* to = out + offsets_.sub_scales_at * kWordBytes + (block * kPanelRows + row) * bytes;
  for (int at = 0; at < bytes; ++at) {
    to[at] = bytes == stored ? header[at * kPanelRows + row]
                             : header[at / 2 * kPanelRows + row] >> (at % 2 * 4) & std::byte{15};
  }
}

void PanelLayout::repack_planes(const std::byte* planes, int block, int row, std::byte* out) const {
  const int low = low_planes(format_);
  for (int plane = 0; plane < format_.bits; ++plane) {
    const int word = plane < low
                         ? ((block * low + plane) / 4 * kPanelRows + row) * 4 + plane % 4
                         : offsets_.high_bits_at +
                               (block * (format_.bits - low) + plane - low) * kPanelRows + row;
    std::uint32_t bits = 0;
    std::memcpy(&bits, planes + (plane * kPanelRows + row) * kWordBytes, kWordBytes);
    bits ^= sign_bits(format_, plane);
    if (low == 0) bits = separate_quads(bits, format_.bits > 1 && plane < 2 ? 2 : 1);
    std::memcpy(out + word * kWordBytes, &bits, kWordBytes);
  }
}

void PanelLayout::repack_lattice_block(const program::LatticeBlock& values, int block, int row,
                                       std::byte* out) const {
  const LatticeShape& shape = shape_of(format_.lattice);
  const std::int64_t place = std::int64_t{block} * kPanelRows + row;
  std::int64_t next = place * block_quant_bits(format_);
  const int points = shape.points / 4;
  for (int code = 0; code < 4; ++code) {
    for (int at = 0; at < points; ++at, next += index_bits(shape)) {
      set_bits(out, next, values.indices[code * points + at]);
    }
    if (shape.signs == LatticeShape::Signs::per_block && code % 2 == 1) continue;
    set_bits(out, next, values.signs >> 8 * code & ((1U << code_sign_bits(shape)) - 1));
    next += code_sign_bits(shape);
  }
  for (int group = 0; group < shape.groups && offsets_.sub_scales_at >= 0; ++group) {
    set_bits(out + offsets_.sub_scales_at * kWordBytes, 4 * (place * shape.groups + group),
             values.scales[group]);
  }
}

void PanelLayout::repack(const std::byte* panel, std::byte* out) const {
  const int blocks_per_super_block = format_.super_block / kBlockColumns;
  for (int row = 0; row < kPanelRows; ++row) {
    if (format_.is_float()) {
      format_.bits == 32 ? repack_floats<4>(panel, row, out) : repack_floats<2>(panel, row, out);
      continue;
    }
    const std::byte* next = panel;
    for (int block = 0; block < blocks_; ++block, next += format_.block_bytes()) {
      if (block % blocks_per_super_block == 0) {
        repack_super_block_scale(next, block / blocks_per_super_block, row, out);
        next += format_.super_block_header_bytes();
      }
      if (format_.is_lattice()) {
        repack_lattice_block(read_lattice_block(format_, panel, row, block), block, row, out);
      } else {
        repack_sub_scales(next, block, row, out);
        repack_planes(next + format_.block_header_bytes(), block, row, out);
      }
    }
  }
}

}  // namespace plait::backend::gpu
