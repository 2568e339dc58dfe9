// Scalar access to the panels that weight_format.h describes.
#pragma once
#include <array>
#include <cstddef>
#include <span>

#include "program/weight_format.h"

namespace plait::program {

using BlockQuants = std::array<std::uint8_t, kBlockColumns>;

// One row of one block, in an integer format. The sub-scales are already applied.
struct BlockRow {
  BlockQuants quants;  // Any codebook is applied too, so each is a level plus the zero point.
  std::array<float, 2> scales;  // There is one for each group.
  std::array<float, 2> offsets;
};

// One group's factors on its super-block's scale and offset. They are as stored, in the
// format's SubScaleType.
struct SubScales {
  int scale = 1;
  int offset = 1;
};

float sub_scale_value(SubScaleType type, int stored);

BlockRow read_block_row(const WeightFormat& format, const std::byte* panel, int row, int block);

LatticeBlock read_lattice_block(const WeightFormat& format, const std::byte* panel, int row,
                                int block);

// Dequantizes one row, in any format. `out` is a whole number of blocks.
void read_row(const WeightFormat& format, const std::byte* panel, int row, std::span<float> out);

void write_quants(const WeightFormat& format, std::byte* panel, int row, int block,
                  const BlockQuants& quants);

// Takes one pair for each group of the block. The format must have sub-scales.
void write_sub_scales(const WeightFormat& format, std::byte* panel, int row, int block,
                      std::span<const SubScales> groups);

// The row's bits must still be zero.
void write_lattice_block(const WeightFormat& format, std::byte* panel, int row, int block,
                         const LatticeBlock& values);

// Rounds the values to the format's precision. The offset is ignored if the format has none.
void write_super_block_scale(const WeightFormat& format, std::byte* panel, int row, int super_block,
                             float scale, float offset = 0);

// Copies `rows` rows of one panel, from `from_row` on, to those from `to_row` on of another.
void copy_rows(const WeightFormat& format, std::span<const std::byte> from, int rows,
               std::span<std::byte> to, int to_row, int from_row = 0);

}  // namespace plait::program
