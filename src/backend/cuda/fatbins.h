// The kernels as CUDA binaries. cmake/Gpu.cmake compiles them and writes the tables.
#pragma once
#include <span>
#include <string_view>
#include <vector>

#include "backend/cuda/arguments.h"

namespace plait::backend::cuda {

struct Variant {
  const char* entry;
  std::vector<unsigned> constants;  // Constants past the end of this list are kAny.
};

// It holds machine code and PTX for each architecture. A driver compiles the PTX for a newer card.
struct Fatbin {
  std::string_view kernel;
  std::string_view code;
  std::vector<Variant> variants;
};

std::span<const Fatbin> embedded_fatbins();
std::span<const int> embedded_architectures();  // They ascend. 87 means compute capability 8.7.

}  // namespace plait::backend::cuda
