// How a matrix lies in a GPU's memory: the bits of its panels, in another order.
#pragma once
#include <cstddef>
#include <vector>

#include "backend/gpu/kernel_interface.h"
#include "program/weight.h"

namespace plait::backend::gpu {

// A panel becomes four strips of 8 rows. A thread loads 16 bytes of one row at a time, and its
// neighbours the same of the other rows. A strip of floats is [vector of columns][row]. One of
// integers has, for the planes and multipliers that weight_format.h describes:
//   [block][4 planes of low bits, or two such for 8 bits][row]
//   [block][plane of high bits][row]
//   [span][row][scale, offset]
//   [block][row][multipliers]
class StripLayout {
 public:
  explicit StripLayout(const program::Weight& matrix);

  const Strips& strips() const { return strips_; }
  std::int64_t panel_bytes() const;
  std::vector<std::uint32_t> kernel_constants() const;  // Those of kernels/weights.glsl.

  void repack(const std::byte* panel, std::byte* out) const;

 private:
  template <int ElementBytes>
  void repack_floats(const std::byte* panel, int row, std::byte* strip) const;
  void repack_super_block_scale(const std::byte* header, int super_block, int row,
                                std::byte* strip) const;
  void repack_block(const std::byte* from, int block, int row, std::byte* strip) const;

  program::WeightFormat format_;
  int blocks_;
  Strips strips_{};
};

}  // namespace plait::backend::gpu
