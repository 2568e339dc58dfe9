#include "program/panel.h"

#include <bit>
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
  const int within_super_block = block % (format.super_block / kBlockColumns);
  return super_block_start(format, block) + format.super_block_header_bytes() +
         within_super_block * format.block_bytes();
}

// Calls visit(plane, shift in each of the plane's bytes, mask, shift in the quant) for each run of
// bits that makes up a quad's quants.
template <class Visit>
void for_each_field(int bits, int quad, Visit visit) {
  if (bits == 8) return visit(quad, 0, 0xFF * kEachByte, 0);
  PLAIT_CHECK(bits >= 4 && bits <= 6);
  visit(quad / 2, quad % 2 * 4, 0x0F * kEachByte, 0);
  const int high = bits - 4;
  if (high > 0) visit(4 + quad * high / 8, quad * high % 8, ((1U << high) - 1) * kEachByte, 4);
}

}  // namespace

BlockRow read_block_row(const WeightFormat& format, const std::byte* panel, int row, int block) {
  const std::byte* super_block = panel + super_block_start(format, block);
  const auto super_block_value = [&](int index) {
    return format.wide_scales ? load<float>(super_block, index)
                              : to_float(load<Half>(super_block, index));
  };
  const std::byte* next = panel + block_start(format, block);
  const auto multiplied = [&](float value) {
    if (!format.has_sub_scales) return value;
    value *= static_cast<float>(load<std::int8_t>(next, row));
    next += kPanelRows;
    return value;
  };

  BlockRow result{};
  for (int group = 0; group < kBlockColumns / format.group; ++group) {
    result.scales[group] = multiplied(super_block_value(row));
    if (format.has_offset) result.offsets[group] = multiplied(super_block_value(kPanelRows + row));
  }
  Quads quads{};
  for (int quad = 0; quad < kQuads; ++quad) {
    for_each_field(format.bits, quad, [&](int plane, int shift, std::uint32_t mask, int place) {
      quads[quad] |= (load<std::uint32_t>(next, plane * kPanelRows + row) >> shift & mask) << place;
    });
  }
  result.quants = std::bit_cast<BlockQuants>(quads);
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
  for (int block = 0; block < columns / kBlockColumns; ++block) {
    const BlockRow part = read_block_row(format, panel, row, block);
    for (int group = 0; group < kBlockColumns / format.group; ++group) {
      for (int at = group * format.group; at < (group + 1) * format.group; ++at) {
        const auto level = static_cast<float>(part.quants[at] - format.zero_point());
        out[block * kBlockColumns + at] = part.scales[group] * level + part.offsets[group];
      }
    }
  }
}

void write_quants(const WeightFormat& format, std::byte* panel, int row, int block,
                  const BlockQuants& quants) {
  std::byte* planes = panel + block_start(format, block) + format.block_header_bytes();
  const auto quads = std::bit_cast<Quads>(quants);
  for (int quad = 0; quad < kQuads; ++quad) {
    for_each_field(format.bits, quad, [&](int plane, int shift, std::uint32_t mask, int place) {
      const int at = plane * kPanelRows + row;
      store(planes, at, load<std::uint32_t>(planes, at) | (quads[quad] >> place & mask) << shift);
    });
  }
}

void write_sub_scales(const WeightFormat& format, std::byte* panel, int row, int block,
                      std::span<const SubScales> groups) {
  std::byte* next = panel + block_start(format, block);
  const auto write = [&](int value) {
    store(next, row, static_cast<std::int8_t>(value));
    next += kPanelRows;
  };
  for (const SubScales& group : groups) {
    write(group.scale);
    if (format.has_offset) write(group.offset);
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
    copy_arrays(format.super_block_header_bytes(), format.wide_scales ? 4 : 2);
    for (int block = 0; block < format.super_block / kBlockColumns; ++block) {
      copy_arrays(format.block_header_bytes(), 1);
      copy_arrays(format.block_bytes() - format.block_header_bytes(), 4);
    }
  }
}

}  // namespace plait::program
