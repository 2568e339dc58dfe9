// A quick test of a back end on the machine at hand, whose compiler, driver or hardware may be at
// fault.
#pragma once
#include <optional>
#include <string_view>

#include "backend/backend.h"

namespace plait::backend {

// Runs one tiny layer with experts, every type of cache and every kind of weight, for a few
// milliseconds.
bool gives_reference_bits(Backend& backend);

// Checks a back end that sums in an order of its own, on that layer and on one of real sizes. Each
// result must be within a few percent of those around it, a top-k list must hold the best of its
// row, and a row must have the same bits in batches of every size. Returns what it gave instead,
// such as "wrong results".
std::optional<std::string_view> find_gpu_fault(Backend& backend);

}  // namespace plait::backend
