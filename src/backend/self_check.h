// A quick test of a back end on the machine at hand, whose compiler or CPU may be at fault.
#pragma once
#include "backend/backend.h"

namespace plait::backend {

// Runs one tiny layer with every type of cache and every kind of weight, for a few milliseconds.
bool gives_reference_bits(Backend& backend);

}  // namespace plait::backend
