// A GPU against the reference, within a tolerance, and against itself, bit for bit. These use no
// test framework, so that scripts/test-gpu can run them where there is only a compiler.
#pragma once
#include <functional>
#include <string>
#include <vector>

#include "backend/backend.h"

namespace plait::backend {

// With buffers of this size, the checks that allow it split their weights, rows, caches and states.
inline constexpr std::int64_t kSmallBufferBytes = 64 << 10;

struct GpuCheck {
  std::string name;
  std::function<std::string(Backend&)> run;  // It returns what went wrong, or nothing.
  // The quick ones reach every kernel in few variants, each of which a software driver must
  // compile.
  bool is_quick = false;
  bool fits_small_buffers = true;
};

std::vector<GpuCheck> gpu_checks();

}  // namespace plait::backend
