// The Attention op in scalars. The order of every operation here defines the bits.
#pragma once
#include "backend/host/host_executor.h"

namespace plait::backend::reference {

std::int64_t page_bytes(const program::CacheLayout& cache);

// The op's result must hold zeros.
void attend(const HostExecutor& step, const program::Attention& op, CacheType cache_type);

}  // namespace plait::backend::reference
