// The recurrent ops in scalars. The order of every operation here defines the bits.
#pragma once
#include "backend/host/host_executor.h"

namespace plait::backend::reference {

// Both leave the padding of their output as it is.
void convolve(const HostExecutor& step, const program::Convolve& op);
void attend_linearly(const HostExecutor& step, const program::LinearAttention& op);

}  // namespace plait::backend::reference
