#include "program/lattice.h"

#include <bit>
#include <vector>

#include "program/lattice_tables.h"

namespace plait::program {
namespace {

using Signs = LatticeShape::Signs;

constexpr int kLatticeColumns = 32;
constexpr int kTopNibble = 28;

constexpr int nibble_shift(int weight) { return weight % 4 * 8 + weight / 4 * 4; }
constexpr int sign_shift(int column) { return nibble_shift(column % 8) + column / 8; }

constexpr std::uint32_t field_of(std::uint32_t word, int first, int bits) {
  return word >> first & ((1U << bits) - 1);
}

// A number's digits, lowest first, are the weights of its point.
std::uint32_t point_from(unsigned number, unsigned base, int weights) {
  std::uint32_t point = 0;
  for (int at = 0; at < weights; ++at, number /= base) point |= number % base << nibble_shift(at);
  return point;
}

std::vector<std::uint32_t> points_from(std::span<const std::uint16_t> numbers, unsigned base,
                                       int weights) {
  std::vector<std::uint32_t> points;
  for (const unsigned number : numbers) points.push_back(point_from(number, base, weights));
  return points;
}

// Every index of 13 bits has a point, so that no file can make a kernel read past the table.
std::vector<std::uint32_t> ternary_points() {
  std::vector<std::uint32_t> points(1 << 13);
  for (unsigned index = 0; index < points.size(); ++index) points[index] = point_from(index, 3, 8);
  return points;
}

}  // namespace

std::span<const std::uint32_t> points_of(Lattice lattice) {
  static const std::vector<std::uint32_t> kPoints[kLattices] = {{},
                                                                points_from(kIq2XxsPoints, 3, 8),
                                                                points_from(kIq2XsPoints, 3, 8),
                                                                points_from(kIq2SPoints, 3, 8),
                                                                points_from(kIq3XxsPoints, 8, 4),
                                                                points_from(kIq3SPoints, 8, 4),
                                                                points_from(kIq1Points, 3, 8),
                                                                points_from(kIq1Points, 3, 8),
                                                                ternary_points()};
  return kPoints[static_cast<int>(lattice)];
}

std::array<std::uint8_t, kLatticeColumns> expand(Lattice lattice, const LatticeBlock& block) {
  const std::span<const std::uint32_t> points = points_of(lattice);
  const int weights = kLatticeColumns / shape_of(lattice).points;
  std::array<std::uint8_t, kLatticeColumns> quants{};
  for (int column = 0; column < kLatticeColumns; ++column) {
    const std::uint32_t point = points[block.indices[column / weights]];
    quants[column] = static_cast<std::uint8_t>(field_of(point, nibble_shift(column % weights), 3) |
                                               field_of(block.signs, column, 1) << 3);
  }
  return quants;
}

PackedLatticeBlock pack(Lattice lattice, const LatticeBlock& block) {
  const LatticeShape& shape = shape_of(lattice);
  PackedLatticeBlock packed;
  for (int at = 0; at < shape.points; ++at) {
    const auto index = static_cast<std::uint32_t>(block.indices[at]);
    packed.planes[at / 4] |= (index & 0xFF) << (at % 4 * 8);
    packed.fields |= index >> 8 << (at * shape.high_bits);
  }
  for (int at = 0; at < shape.scales_at() - shape.signs_at(); ++at) {
    packed.fields |= field_of(block.signs, 8 * at, 1) << (shape.signs_at() + at);
  }
  for (int group = 0; group < shape.groups; ++group) {
    packed.fields |= block.scales[group] << (shape.scales_at() + group * shape.scale_bits);
  }
  if (!shape.has_sign_plane()) return packed;
  std::uint32_t& signs = packed.planes[shape.planes() - 1];
  for (int column = 0; column < kLatticeColumns; ++column) {
    signs |= field_of(block.signs, column, 1) << sign_shift(column);
  }
  if (shape.signs == Signs::even) {
    const int header_bits = 8 * shape.header_bytes();
    signs = field_of(signs, 0, kTopNibble) | packed.fields >> header_bits << kTopNibble;
    packed.fields = field_of(packed.fields, 0, header_bits);
  }
  return packed;
}

LatticeBlock unpack(Lattice lattice, const PackedLatticeBlock& packed) {
  const LatticeShape& shape = shape_of(lattice);
  const std::uint32_t signs = packed.planes[shape.planes() - 1];
  std::uint32_t fields = packed.fields;
  if (shape.signs == Signs::even) fields |= signs >> kTopNibble << (8 * shape.header_bytes());

  LatticeBlock block;
  for (int at = 0; at < shape.points; ++at) {
    const std::uint32_t high = field_of(fields, at * shape.high_bits, shape.high_bits);
    block.indices[at] =
        static_cast<int>(field_of(packed.planes[at / 4], at % 4 * 8, 8) | high << 8);
  }
  for (int group = 0; group < shape.groups; ++group) {
    block.scales[group] = static_cast<int>(
        field_of(fields, shape.scales_at() + group * shape.scale_bits, shape.scale_bits));
  }
  for (int column = 0; column < kLatticeColumns && shape.signs != Signs::none; ++column) {
    std::uint32_t sign = field_of(signs, sign_shift(column), 1);
    if (shape.signs == Signs::even && column % 8 == 7) {
      sign = std::popcount(field_of(block.signs, column - 7, 7)) % 2;
    } else if (!shape.has_sign_plane()) {
      const int point = shape.signs == Signs::per_point ? column / 8 : 0;
      sign = field_of(fields, shape.signs_at() + point, 1);
    }
    block.signs |= sign << column;
  }
  return block;
}

}  // namespace plait::program
