// Some rows of a stored tensor, in any order. Each element of a vector counts as a row.
#pragma once
#include <functional>

#include "formats/checkpoint.h"

namespace plait::formats {

using RowMap = std::function<std::int64_t(std::int64_t row)>;  // Gives the stored row.

// The view is [outputs, inputs], as `stored` must be.
std::shared_ptr<const StoredTensor> view_rows(std::shared_ptr<const StoredTensor> stored,
                                              std::int64_t rows, RowMap map);

// Works as StoredTensor::read_panel() does, for rows that need not be consecutive in storage.
void read_mapped_panel(const StoredTensor& stored, const RowMap& map, std::int64_t first_row,
                       int rows, std::span<std::byte> panel);

}  // namespace plait::formats
