// A quick test of a back end on the machine at hand, whose compiler, driver or hardware may be at
// fault.
#pragma once
#include "backend/backend.h"

namespace plait::backend {

// Runs one tiny layer with experts, every type of cache and every kind of weight, for a few
// milliseconds.
bool gives_reference_bits(Backend& backend);

// Runs the same layer on a back end that sums in an order of its own: each result must be within a
// few percent of those around it, and a top-k list must hold the best of its row.
bool nears_reference(Backend& backend);

}  // namespace plait::backend
