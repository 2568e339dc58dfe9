// The back end that gives a program's first layers, or experts, to the CPU and the rest to a GPU.
#pragma once
#include <memory>

#include "backend/backend.h"

namespace plait::backend {

// It follows each program's Placement. The embedding goes with the first layer, and the output
// stage with the last. footprints() returns that of main memory and then the GPU's.
std::unique_ptr<Backend> make_split_backend(std::unique_ptr<Backend> cpu,
                                            std::unique_ptr<Backend> gpu);

}  // namespace plait::backend
