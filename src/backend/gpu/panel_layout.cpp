#include "backend/gpu/panel_layout.h"

#include <cstring>

#include "base/error.h"

namespace plait::backend::gpu {
namespace {
using program::kBlockColumns;
using program::kPanelRows;

static_assert(kPanelSize == kPanelRows);
constexpr int kLineWords = 32;  // A GPU's caches have lines of 128 bytes.

int low_planes(const program::WeightFormat& format) { return format.bits == 8 ? 8 : 4; }

// Flipping a quant's top bit subtracts the zero point. This returns the top bits that a plane
// holds.
std::uint32_t sign_bits(const program::WeightFormat& format, int plane) {
  if (format.has_offset) return 0;
  if (format.bits == 8) return 0x80808080;
  if (format.bits == 4) return 0x88888888;
  if (plane < low_planes(format)) return 0;
  return format.bits == 5 ? 0xFFFFFFFF : 0xAAAAAAAA;
}

}  // namespace

PanelLayout::PanelLayout(const program::Weight& matrix)
    : format_(matrix.format), blocks_(ceil_div(matrix.columns, kBlockColumns)) {
  // The kernels would take any other width for one of these.
  const int bits = format_.bits;
  PLAIT_CHECK((bits >= 4 && bits <= 6) || bits == 8 || bits == 16 || bits == 32);
  const auto words_for = [](int count, int panel_bytes) {
    return count * (panel_bytes / static_cast<int>(kWordBytes));
  };
  offsets_.high_bits_at = blocks_ * low_planes(format_) * kPanelRows;
  offsets_.scales_at = blocks_ * format_.bits * kPanelRows;
  const int scales_end =
      offsets_.scales_at +
      words_for(ceil_div(round_up(blocks_, kRoundUnits) * kBlockColumns, format_.super_block),
                format_.super_block_header_bytes());
  const int end = scales_end + words_for(blocks_, format_.block_header_bytes());
  offsets_.sub_scales_at = format_.has_sub_scales ? scales_end : -1;
  offsets_.vectors = round_up(end, kLineWords) / 4;
  offsets_.has_wide_scales = format_.wide_scales;
  offsets_.super_blocks_per_block = (1 << 30) / (format_.super_block / kBlockColumns);
}

std::int64_t PanelLayout::panel_bytes() const { return kVectorBytes * offsets_.vectors; }

std::int64_t PanelLayout::overrun_bytes() const {
  const int blocks = format_.is_float() ? 0 : round_up(blocks_, kRoundUnits) - blocks_;
  return kWordBytes * blocks * low_planes(format_) * kPanelRows;
}

std::vector<std::uint32_t> PanelLayout::kernel_constants() const {
  const bool has_two_groups = format_.has_sub_scales && format_.group < kBlockColumns;
  return {static_cast<std::uint32_t>(format_.bits), has_two_groups ? 2U : 1U,
          format_.has_offset ? 1U : 0U};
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

void PanelLayout::repack_block(const std::byte* from, int block, int row, std::byte* out) const {
  const int sub_scales = format_.block_header_bytes() / kPanelRows;
  for (int at = 0; at < sub_scales; ++at) {
    const int place = (block * kPanelRows + row) * sub_scales + at;
    out[offsets_.sub_scales_at * kWordBytes + place] = from[at * kPanelRows + row];
  }
  const std::byte* planes = from + format_.block_header_bytes();
  const int low = low_planes(format_);
  for (int plane = 0; plane < format_.bits; ++plane) {
    const int word = plane < low
                         ? ((block * low + plane) / 4 * kPanelRows + row) * 4 + plane % 4
                         : offsets_.high_bits_at +
                               (block * (format_.bits - low) + plane - low) * kPanelRows + row;
    std::uint32_t bits = 0;
    std::memcpy(&bits, planes + (plane * kPanelRows + row) * kWordBytes, kWordBytes);
    bits ^= sign_bits(format_, plane);
    std::memcpy(out + word * kWordBytes, &bits, kWordBytes);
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
      repack_block(next, block, row, out);
    }
  }
}

}  // namespace plait::backend::gpu
