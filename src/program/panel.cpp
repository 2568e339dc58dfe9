#include "program/panel.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/half.h"

namespace plait::program {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr int kQuads = kBlockColumns / 4;
constexpr std::uint32_t kEachByte = 0x01010101;
using Quads = std::array<std::uint32_t, kQuads>;

template <class T>
T load(const std::byte* array, int index) {
  T value;
  std::memcpy(&value, array + index * sizeof(T), sizeof(T));
  return value;
}

template <class T>
void store(std::byte* array, int index, T value) {
  std::memcpy(array + index * sizeof(T), &value, sizeof(T));
}

std::int64_t super_block_start(const WeightFormat& format, int block) {
  return std::int64_t{block * kBlockColumns / format.super_block} * format.super_block_bytes();
}

std::int64_t block_start(const WeightFormat& format, int block) {
  const std::int64_t headers = block * kBlockColumns / format.super_block + 1;
  return headers * format.super_block_header_bytes() + std::int64_t{block} * format.block_bytes();
}

// Calls visit(plane, shift in each of the plane's bytes, mask, shift in the quant) for each run of
// bits that makes up a quad's quants.
template <class Visit>
void for_each_field(int bits, int quad, Visit visit) {
  const int low = static_cast<int>(std::bit_floor(static_cast<unsigned>(bits)));
  const int high = bits - low;
  visit(quad * low / 8, quad * low % 8, ((1U << low) - 1) * kEachByte, 0);
  if (high > 0) visit(low + quad * high / 8, quad * high % 8, ((1U << high) - 1) * kEachByte, low);
}

BlockQuants read_quants(int bits, const std::byte* planes, int row) {
  Quads quads{};
  for (int quad = 0; quad < kQuads; ++quad) {
    for_each_field(bits, quad, [&](int plane, int shift, std::uint32_t mask, int place) {
      const auto word = load<std::uint32_t>(planes, plane * kPanelRows + row);
      quads[quad] |= (word >> shift & mask) << place;
    });
  }
  return std::bit_cast<BlockQuants>(quads);
}

// Loading a GGUF file spends most of its time here, and constant bits make it straight code.
template <int bits>
void write_planes(std::byte* planes, int row, const Quads& quads) {
  std::array<std::uint32_t, bits> words{};
#pragma GCC unroll 8
  for (int quad = 0; quad < kQuads; ++quad) {
    for_each_field(bits, quad, [&](int plane, int shift, std::uint32_t mask, int place) {
      words[plane] |= (quads[quad] >> place & mask) << shift;
    });
  }
  for (int plane = 0; plane < bits; ++plane) store(planes, plane * kPanelRows + row, words[plane]);
}

SubScales read_sub_scales(const WeightFormat& format, const std::byte* header, int row, int group) {
  if (!format.has_sub_scales) return {};
  if (format.sub_scale_type == SubScaleType::int8) {
    if (!format.has_offset) return {load<std::int8_t>(header, group * kPanelRows + row)};
    return {load<std::int8_t>(header, 2 * group * kPanelRows + row),
            load<std::int8_t>(header, (2 * group + 1) * kPanelRows + row)};
  }
  const int byte = load<std::uint8_t>(header, group * kPanelRows + row);
  return format.has_offset ? SubScales{byte & 15, byte >> 4} : SubScales{byte};
}

int nibble_of_block(const WeightFormat& format, int block) {
  return 4 * (block % (format.super_block / kBlockColumns));
}

}  // namespace

LatticeBlock read_lattice_block(const WeightFormat& format, const std::byte* panel, int row,
                                int block) {
  const LatticeShape& shape = shape_of(format.lattice);
  const std::byte* header = panel + block_start(format, block);
  PackedLatticeBlock packed;
  for (int at = 0; at < shape.header_bytes(); ++at) {
    packed.fields |= load<std::uint8_t>(header, at * kPanelRows + row) << (8 * at);
  }
  if (shape.has_header_nibble()) {
    const std::byte* nibbles = panel + super_block_start(format, block) + format.scale_bytes();
    const std::uint32_t nibble =
        load<std::uint32_t>(nibbles, row) >> nibble_of_block(format, block);
    packed.fields |= (nibble & 15) << (8 * shape.header_bytes());
  }
  for (int at = 0; at < shape.planes(); ++at) {
    packed.planes[at] =
        load<std::uint32_t>(header + format.block_header_bytes(), at * kPanelRows + row);
  }
  return unpack(format.lattice, packed);
}

float sub_scale_value(SubScaleType type, int stored) {
  if (type == SubScaleType::e8m0) return std::ldexp(1.0F, stored - 128);
  if (type != SubScaleType::e4m3) return static_cast<float>(stored);
  const int exponent = stored >> 3 & 15;
  const int mantissa = (stored & 7) + (exponent > 0 ? 8 : 0);
  return std::ldexp(static_cast<float>(mantissa), std::max(exponent, 1) - 10);
}

BlockRow read_block_row(const WeightFormat& format, const std::byte* panel, int row, int block) {
  const std::byte* super_block = panel + super_block_start(format, block);
  const auto super_block_value = [&](int index) {
    return format.wide_scales ? load<float>(super_block, index)
                              : to_float(load<Half>(super_block, index));
  };
  BlockRow result{};
  if (format.is_lattice()) {
    const LatticeBlock values = read_lattice_block(format, panel, row, block);
    const float scale = super_block_value(row) * shape_of(format.lattice).factor;
    for (int group = 0; group < format.groups(); ++group) {
      result.scales[group] = scale * static_cast<float>(2 * values.scales[group] + 1);
    }
    result.quants = expand(format.lattice, values);
  } else {
    const std::byte* header = panel + block_start(format, block);
    for (int group = 0; group < format.groups(); ++group) {
      const SubScales by = read_sub_scales(format, header, row, group);
      result.scales[group] =
          super_block_value(row) * sub_scale_value(format.sub_scale_type, by.scale);
      if (!format.has_offset) continue;
      result.offsets[group] = super_block_value(kPanelRows + row) * static_cast<float>(by.offset);
    }
    result.quants = read_quants(format.bits, header + format.block_header_bytes(), row);
  }
  if (format.has_codebook()) {
    const int zero = format.zero_point();
    for (std::uint8_t& quant : result.quants) {
      quant = static_cast<std::uint8_t>(format.codebook[quant] + zero);
    }
  }
  return result;
}

void read_row(const WeightFormat& format, const std::byte* panel, int row, std::span<float> out) {
  const auto columns = static_cast<int>(out.size());
  if (format.is_float()) {
    PLAIT_CHECK(format.bits == 32 || format.bits == 16);
    for (int column = 0; column < columns; ++column) {
      const int at = column * kPanelRows + row;
      out[column] = format.bits == 32 ? load<float>(panel, at) : to_float(load<Half>(panel, at));
    }
    return;
  }
  const int zero = format.zero_point();
  for (int block = 0; block < columns / kBlockColumns; ++block) {
    const BlockRow part = read_block_row(format, panel, row, block);
    for (int group = 0; group < format.groups(); ++group) {
      for (int at = group * format.group; at < (group + 1) * format.group; ++at) {
        const auto level = static_cast<float>(part.quants[at] - zero);
        out[block * kBlockColumns + at] = part.scales[group] * level + part.offsets[group];
      }
    }
  }
}

void write_quants(const WeightFormat& format, std::byte* panel, int row, int block,
                  const BlockQuants& quants) {
  constexpr std::array kWriters = {write_planes<1>, write_planes<2>, write_planes<3>,
                                   write_planes<4>, write_planes<5>, write_planes<6>,
                                   write_planes<8>};
  kWriters[std::min(format.bits, 7) - 1](
      panel + block_start(format, block) + format.block_header_bytes(), row,
      std::bit_cast<Quads>(quants));
}

void write_sub_scales(const WeightFormat& format, std::byte* panel, int row, int block,
                      std::span<const SubScales> groups) {
  std::byte* next = panel + block_start(format, block);
  const auto write = [&](int value) {
    store(next, row, static_cast<std::int8_t>(value));
    next += kPanelRows;
  };
  for (const SubScales& group : groups) {
    if (format.sub_scale_type == SubScaleType::uint4) {
      write(group.scale | group.offset << 4);
    } else {
      write(group.scale);
      if (format.has_offset) write(group.offset);
    }
  }
}

void write_lattice_block(const WeightFormat& format, std::byte* panel, int row, int block,
                         const LatticeBlock& values) {
  const LatticeShape& shape = shape_of(format.lattice);
  const PackedLatticeBlock packed = pack(format.lattice, values);
  std::byte* header = panel + block_start(format, block);
  for (int at = 0; at < shape.header_bytes(); ++at) {
    store(header, at * kPanelRows + row, static_cast<std::uint8_t>(packed.fields >> (8 * at)));
  }
  if (shape.has_header_nibble()) {
    std::byte* nibbles = panel + super_block_start(format, block) + format.scale_bytes();
    const std::uint32_t nibble = packed.fields >> (8 * shape.header_bytes());
    store(nibbles, row,
          load<std::uint32_t>(nibbles, row) | nibble << nibble_of_block(format, block));
  }
  for (int at = 0; at < shape.planes(); ++at) {
    store(header + format.block_header_bytes(), at * kPanelRows + row, packed.planes[at]);
  }
}

void write_super_block_scale(const WeightFormat& format, std::byte* panel, int row, int super_block,
                             float scale, float offset) {
  std::byte* header = panel + std::int64_t{super_block} * format.super_block_bytes();
  const auto write = [&](int index, float value) {
    format.wide_scales ? store(header, index, value) : store(header, index, to_half(value));
  };
  write(row, scale);
  if (format.has_offset) write(kPanelRows + row, offset);
}

void copy_rows(const WeightFormat& format, std::span<const std::byte> from, int rows,
               std::span<std::byte> to, int to_row, int from_row) {
  size_t at = 0;
  // A panel is a run of arrays, each with one element for every row.
  const auto copy_arrays = [&](int bytes, size_t element_bytes) {
    for (const size_t end = at + bytes; at < end; at += kPanelRows * element_bytes) {
      std::memcpy(&to[at + to_row * element_bytes], &from[at + from_row * element_bytes],
                  rows * element_bytes);
    }
  };
  if (format.is_float()) return copy_arrays(static_cast<int>(from.size()), format.bits / 8);
  while (at < from.size()) {
    copy_arrays(format.scale_bytes(), format.wide_scales ? 4 : 2);
    copy_arrays(format.super_block_header_bytes() - format.scale_bytes(), 4);
    for (int block = 0; block < format.super_block / kBlockColumns; ++block) {
      copy_arrays(format.block_header_bytes(), 1);
      copy_arrays(format.block_bytes() - format.block_header_bytes(), 4);
    }
  }
}

}  // namespace plait::program
