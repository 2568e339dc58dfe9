// NVFP4 as ModelOpt and compressed-tensors store it: two 4-bit floats to a byte, an FP8 scale for
// each 16 of a row, and one global scale.
#pragma once
#include "formats/checkpoint.h"

namespace plait::formats::packed {

inline constexpr int kNvfp4Group = 16;

program::WeightFormat nvfp4_format(int columns);

struct Nvfp4Parts {
  std::shared_ptr<const StoredTensor> quants;
  std::shared_ptr<const StoredTensor> scales;
  std::shared_ptr<const StoredTensor> global_scale;
  bool divides;  // Whether weights are divided by the global scale, and not multiplied.
};

// `name` is for messages. Throws an Error unless the parts fit together.
std::shared_ptr<const StoredTensor> make_nvfp4_matrix(std::string name, Nvfp4Parts parts);

}  // namespace plait::formats::packed
