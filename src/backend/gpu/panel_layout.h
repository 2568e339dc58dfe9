// How a matrix lies in a GPU's memory: the bits of its panels, in another order.
#pragma once
#include <cstddef>
#include <vector>

#include "backend/gpu/kernel_interface.h"
#include "program/weight.h"

namespace plait::backend::gpu {

// A thread loads 16 bytes of one row at a time, and its neighbours load the same columns of the
// panel's other rows, so the loads are coalesced. A panel of floats is [vector of columns][row].
// One of integers holds the planes and scales that weight_format.h describes, but for quants
// with neither an offset nor a codebook, which are signed:
//   [block][4 planes of low bits, or two such for 8 bits][row]
//   [block][plane of high bits][row]
//   [super-block][row][scale, offset]
//   [block][row][sub-scales]
// Under 4 bits, all planes count as high. Their bytes have even quads in the low nibble and odd
// quads in the high one.
//
// A lattice has a string of bits in place of planes, as [block][row][code of 8 columns], and its
// sub-scales are nibbles. A code is the indices of its one or two points, and then its signs. If
// the whole block has one sign, two codes share it, and it lies between their indices.
class PanelLayout {
 public:
  explicit PanelLayout(const program::Weight& matrix);

  const PanelOffsets& offsets() const { return offsets_; }
  std::int64_t panel_bytes() const;
  // Kernels load whole rounds of blocks, and so may read this far past a panel.
  std::int64_t overrun_bytes() const;
  // kernels/weights.glsl declares them, but for `tile`, which is the kernel's own.
  std::vector<std::uint32_t> kernel_constants(int tile = 0) const;

  void repack(const std::byte* panel, std::byte* out) const;  // `out` holds zeros.

 private:
  template <int ElementBytes>
  void repack_floats(const std::byte* panel, int row, std::byte* out) const;
  void repack_super_block_scale(const std::byte* header, int super_block, int row,
                                std::byte* out) const;
  void repack_sub_scales(const std::byte* header, int block, int row, std::byte* out) const;
  void repack_planes(const std::byte* planes, int block, int row, std::byte* out) const;
  void repack_lattice_block(const program::LatticeBlock& values, int block, int row,
                            std::byte* out) const;

  program::WeightFormat format_;
  int blocks_;
  PanelOffsets offsets_{};
};

}  // namespace plait::backend::gpu
