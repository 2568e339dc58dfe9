#include "backend/gpu/strips.h"

#include <cstring>

#include "base/error.h"

namespace plait::backend::gpu {
namespace {
using program::kBlockColumns;
using program::kPanelRows;

constexpr int kSectorWords = 8;  // A GPU reads memory 32 bytes at a time.

int low_planes(const program::WeightFormat& format) { return format.bits == 8 ? 8 : 4; }

}  // namespace

StripLayout::StripLayout(const program::Weight& matrix)
    : format_(matrix.format), blocks_(ceil_div(matrix.columns, kBlockColumns)) {
  // The kernels would take any other width for one of these.
  const int bits = format_.bits;
  PLAIT_CHECK((bits >= 4 && bits <= 6) || bits == 8 || bits == 16 || bits == 32);
  const auto words_for = [](int count, int panel_bytes) {
    return count * (panel_bytes / kPanelRows * kStripRows / static_cast<int>(kWordBytes));
  };
  strips_.high_bits_at = blocks_ * low_planes(format_) * kStripRows;
  strips_.scales_at = blocks_ * format_.bits * kStripRows;
  const int scales_end =
      strips_.scales_at +
      words_for(ceil_div(matrix.columns, format_.super_block), format_.super_block_header_bytes());
  const int end = scales_end + words_for(blocks_, format_.block_header_bytes());
  strips_.multipliers_at = format_.has_sub_scales ? scales_end : -1;
  strips_.vectors = round_up(end, kSectorWords) / 4;
  strips_.has_wide_scales = format_.wide_scales;
  strips_.super_blocks_per_block = float{kBlockColumns} / static_cast<float>(format_.super_block);
}

std::int64_t StripLayout::panel_bytes() const {
  return kVectorBytes * strips_.vectors * (kPanelRows / kStripRows);
}

std::vector<std::uint32_t> StripLayout::kernel_constants() const {
  const bool has_two_groups = format_.has_sub_scales && format_.group < kBlockColumns;
  return {static_cast<std::uint32_t>(format_.bits), has_two_groups ? 2U : 1U,
          format_.has_offset ? 1U : 0U};
}

template <int ElementBytes>
void StripLayout::repack_floats(const std::byte* panel, int row, std::byte* strip) const {
  constexpr int kPerVector = kVectorBytes / ElementBytes;
  for (std::int64_t column = 0; column < std::int64_t{blocks_} * kBlockColumns; ++column) {
    const std::int64_t vector = column / kPerVector * kStripRows + row % kStripRows;
    std::memcpy(strip + vector * kVectorBytes + column % kPerVector * ElementBytes,
                panel + (column * kPanelRows + row) * ElementBytes, ElementBytes);
  }
}

void StripLayout::repack_super_block_scale(const std::byte* header, int super_block, int row,
                                           std::byte* strip) const {
  const std::int64_t size = format_.wide_scales ? 4 : 2;
  const int count = format_.has_offset ? 2 : 1;
  std::byte* to = strip + strips_.scales_at * kWordBytes +
                  size * count * (super_block * kStripRows + row % kStripRows);
  for (int at = 0; at < count; ++at) {
    std::memcpy(to + at * size, header + (at * kPanelRows + row) * size, size);
  }
}

void StripLayout::repack_block(const std::byte* from, int block, int row, std::byte* strip) const {
  const int lane = row % kStripRows;
  const int sub_scales = format_.block_header_bytes() / kPanelRows;
  for (int at = 0; at < sub_scales; ++at) {
    const int place = (block * kStripRows + lane) * sub_scales + at;
    strip[strips_.multipliers_at * kWordBytes + place] = from[at * kPanelRows + row];
  }
  const std::byte* planes = from + format_.block_header_bytes();
  const int low = low_planes(format_);
  for (int plane = 0; plane < format_.bits; ++plane) {
    const int word = plane < low
                         ? ((block * low + plane) / 4 * kStripRows + lane) * 4 + plane % 4
                         : strips_.high_bits_at +
                               (block * (format_.bits - low) + plane - low) * kStripRows + lane;
    std::memcpy(strip + word * kWordBytes, planes + (plane * kPanelRows + row) * kWordBytes,
                kWordBytes);
  }
}

void StripLayout::repack(const std::byte* panel, std::byte* out) const {
  const int blocks_per_super_block = format_.super_block / kBlockColumns;
  for (int row = 0; row < kPanelRows; ++row) {
    std::byte* strip = out + kVectorBytes * strips_.vectors * (row / kStripRows);
    if (format_.is_float()) {
      format_.bits == 32 ? repack_floats<4>(panel, row, strip)
                         : repack_floats<2>(panel, row, strip);
      continue;
    }
    const std::byte* next = panel;
    for (int block = 0; block < blocks_; ++block, next += format_.block_bytes()) {
      if (block % blocks_per_super_block == 0) {
        repack_super_block_scale(next, block / blocks_per_super_block, row, strip);
        next += format_.super_block_header_bytes();
      }
      repack_block(next, block, row, strip);
    }
  }
}

}  // namespace plait::backend::gpu
