// Stored tensors seen in another way. A view reads nothing until it is read itself.
#pragma once
#include <functional>
#include <vector>

#include "formats/checkpoint.h"

namespace plait::formats {

using TensorPointer = std::shared_ptr<const StoredTensor>;

// `shape` must have as many elements. Quantized rows stay quantized if their length is kept.
TensorPointer view_as(TensorPointer stored, std::vector<std::int64_t> shape);

// Applies `change` to each element. The result is floats, so this is for small tensors.
TensorPointer view_values(TensorPointer stored, std::function<float(float)> change);

// Gives one vector with the elements of all `parts`.
TensorPointer view_joined(std::vector<TensorPointer> parts);

// Gives a vector with 1 / length for each row of a matrix.
TensorPointer view_inverse_norms(TensorPointer matrix);

}  // namespace plait::formats
