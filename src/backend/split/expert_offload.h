// Runs a program on a GPU, but for the routed experts of some layers.
#pragma once
#include <array>
#include <memory>

#include "backend/backend.h"

namespace plait::backend {

// Each follows Placement::cpu_experts, and is the GPU's own if that moves nothing. `cpu` must make
// HostExecutors.
class ExpertOffload {
 public:
  ExpertOffload(Backend& cpu, Backend& gpu) : cpu_(cpu), gpu_(gpu) {}

  // Returns that of main memory, and then the GPU's.
  std::array<Footprint, 2> footprints(const program::Program& program,
                                      const Capacity& capacity) const;
  std::shared_ptr<const Weights> load(const program::Program& program,
                                      const program::WeightSource& source,
                                      const Backend::LoadOptions& options) const;
  std::unique_ptr<Executor> bind(const program::Program& program,
                                 std::shared_ptr<const Weights> weights,
                                 const Capacity& capacity) const;

 private:
  Backend& cpu_;
  Backend& gpu_;
};

}  // namespace plait::backend
