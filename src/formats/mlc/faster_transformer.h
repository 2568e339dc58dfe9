// A matrix of q4f16_ft: 4-bit quants in the order that FasterTransformer's kernels read them on
// Turing and later GPUs, and one scale for each row.
#pragma once
#include "formats/checkpoint.h"

namespace plait::formats::mlc {

// `name` is for messages. Throws an Error unless the parts fit together.
std::shared_ptr<const StoredTensor> make_ft_matrix(std::string name,
                                                   std::shared_ptr<const StoredTensor> quants,
                                                   std::shared_ptr<const StoredTensor> scales);

}  // namespace plait::formats::mlc
