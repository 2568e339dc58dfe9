// The kernels as CUDA binaries. cmake/Gpu.cmake compiles them and writes the tables.
#pragma once
#include <span>
#include <string_view>
#include <vector>

#include "backend/cuda/arguments.h"

namespace plait::backend::cuda {

struct Variant {
  const char* entry;
  std::vector<unsigned> constants;  // Those past the end are kAny.
};

// Machine code and PTX for each architecture. A driver compiles the PTX for a newer card.
struct Fatbin {
  std::string_view kernel;
  std::string_view quant;
  std::vector<Variant> variants;
};

std::span<const Fatbin> embedded_fatbins();
std::span<const int> embedded_architectures();  // Ascending: 87 for compute capability 8.7.

}  // namespace plait::backend::cuda
