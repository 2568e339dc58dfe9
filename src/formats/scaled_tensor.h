// Weights that are stored divided by a scale, as FP8 ones are.
#pragma once
#include "formats/checkpoint.h"

namespace plait::formats {

// The weights that share one scale.
struct ScaleBlock {
  std::int64_t rows;
  std::int64_t columns;
};

// Multiplies `weights`, which is `matrices` matrices one after another, by `scales`. The shape of
// the scales says what each covers: everything, a matrix, one of `blocks`, or a row. Throws an
// Error that starts with `name` if it is none of those. Reads nothing yet.
std::shared_ptr<const StoredTensor> apply_scales(std::string_view name,
                                                 std::shared_ptr<const StoredTensor> weights,
                                                 std::shared_ptr<const StoredTensor> scales,
                                                 std::span<const ScaleBlock> blocks,
                                                 std::int64_t matrices);

}  // namespace plait::formats
