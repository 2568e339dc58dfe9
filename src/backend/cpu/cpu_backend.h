// The threaded, vectorized back end.
#pragma once
#include <memory>
#include <string_view>
#include <vector>

#include "backend/backend.h"
#include "base/thread_pool.h"

namespace plait::backend {

// The instruction sets that this CPU can run, best first, out of "avx512", "avx2" and "portable".
// All of them give the reference back end's bits.
std::vector<std::string_view> cpu_instruction_sets();

// Uses the best instruction set unless one is named. `pool` must outlive the back end.
std::unique_ptr<Backend> make_cpu_backend(ThreadPool& pool, std::string_view instruction_set = {});

}  // namespace plait::backend
