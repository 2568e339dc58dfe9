#include "backend/gpu/micro_panels.h"

#include <cstring>

#include "base/error.h"

namespace plait::backend::gpu {
namespace {
using program::kBlockColumns;
using program::kPanelRows;

constexpr int kSectorWords = 8;  // A GPU reads memory 32 bytes at a time.

int low_planes(const program::WeightFormat& format) { return format.bits == 8 ? 8 : 4; }

}  // namespace

MicroPanelLayout::MicroPanelLayout(const program::Weight& matrix)
    : format_(matrix.format), blocks_(ceil_div(matrix.columns, kBlockColumns)) {
  // The kernels would take any other width for one of these.
  const int bits = format_.bits;
  PLAIT_CHECK((bits >= 4 && bits <= 6) || bits == 8 || bits == 16 || bits == 32);
  const auto words_for = [](int count, int panel_bytes) {
    return count * (panel_bytes / kPanelRows * kMicroPanelRows / static_cast<int>(kWordBytes));
  };
  micro_panels_.high_bits_at = blocks_ * low_planes(format_) * kMicroPanelRows;
  micro_panels_.scales_at = blocks_ * format_.bits * kMicroPanelRows;
  const int scales_end =
      micro_panels_.scales_at +
      words_for(ceil_div(matrix.columns, format_.super_block), format_.super_block_header_bytes());
  const int end = scales_end + words_for(blocks_, format_.block_header_bytes());
  micro_panels_.sub_scales_at = format_.has_sub_scales ? scales_end : -1;
  micro_panels_.vectors = round_up(end, kSectorWords) / 4;
  micro_panels_.has_wide_scales = format_.wide_scales;
  micro_panels_.super_blocks_per_block =
      float{kBlockColumns} / static_cast<float>(format_.super_block);
}

std::int64_t MicroPanelLayout::panel_bytes() const {
  return kVectorBytes * micro_panels_.vectors * (kPanelRows / kMicroPanelRows);
}

std::vector<std::uint32_t> MicroPanelLayout::kernel_constants() const {
  const bool has_two_groups = format_.has_sub_scales && format_.group < kBlockColumns;
  return {static_cast<std::uint32_t>(format_.bits), has_two_groups ? 2U : 1U,
          format_.has_offset ? 1U : 0U};
}

template <int ElementBytes>
void MicroPanelLayout::repack_floats(const std::byte* panel, int row,
                                     std::byte* micro_panel) const {
  constexpr int kPerVector = kVectorBytes / ElementBytes;
  for (std::int64_t column = 0; column < std::int64_t{blocks_} * kBlockColumns; ++column) {
    const std::int64_t vector = column / kPerVector * kMicroPanelRows + row % kMicroPanelRows;
    std::memcpy(micro_panel + vector * kVectorBytes + column % kPerVector * ElementBytes,
                panel + (column * kPanelRows + row) * ElementBytes, ElementBytes);
  }
}

void MicroPanelLayout::repack_super_block_scale(const std::byte* header, int super_block, int row,
                                                std::byte* micro_panel) const {
  const std::int64_t size = format_.wide_scales ? 4 : 2;
  const int count = format_.has_offset ? 2 : 1;
  std::byte* to = micro_panel + micro_panels_.scales_at * kWordBytes +
                  size * count * (super_block * kMicroPanelRows + row % kMicroPanelRows);
  for (int at = 0; at < count; ++at) {
    std::memcpy(to + at * size, header + (at * kPanelRows + row) * size, size);
  }
}

void MicroPanelLayout::repack_block(const std::byte* from, int block, int row,
                                    std::byte* micro_panel) const {
  const int lane = row % kMicroPanelRows;
  const int sub_scales = format_.block_header_bytes() / kPanelRows;
  for (int at = 0; at < sub_scales; ++at) {
    const int place = (block * kMicroPanelRows + lane) * sub_scales + at;
    micro_panel[micro_panels_.sub_scales_at * kWordBytes + place] = from[at * kPanelRows + row];
  }
  const std::byte* planes = from + format_.block_header_bytes();
  const int low = low_planes(format_);
  for (int plane = 0; plane < format_.bits; ++plane) {
    const int word =
        plane < low ? ((block * low + plane) / 4 * kMicroPanelRows + lane) * 4 + plane % 4
                    : micro_panels_.high_bits_at +
                          (block * (format_.bits - low) + plane - low) * kMicroPanelRows + lane;
    std::memcpy(micro_panel + word * kWordBytes, planes + (plane * kPanelRows + row) * kWordBytes,
                kWordBytes);
  }
}

void MicroPanelLayout::repack(const std::byte* panel, std::byte* out) const {
  const int blocks_per_super_block = format_.super_block / kBlockColumns;
  for (int row = 0; row < kPanelRows; ++row) {
    std::byte* micro_panel = out + kVectorBytes * micro_panels_.vectors * (row / kMicroPanelRows);
    if (format_.is_float()) {
      format_.bits == 32 ? repack_floats<4>(panel, row, micro_panel)
                         : repack_floats<2>(panel, row, micro_panel);
      continue;
    }
    const std::byte* next = panel;
    for (int block = 0; block < blocks_; ++block, next += format_.block_bytes()) {
      if (block % blocks_per_super_block == 0) {
        repack_super_block_scale(next, block / blocks_per_super_block, row, micro_panel);
        next += format_.super_block_header_bytes();
      }
      repack_block(next, block, row, micro_panel);
    }
  }
}

}  // namespace plait::backend::gpu
