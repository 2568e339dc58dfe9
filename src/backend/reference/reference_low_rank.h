// Defines the arithmetic of a LoRA update. Activations are not quantized for it.
#pragma once
#include <span>
#include <vector>

#include "backend/host/host_executor.h"

namespace plait::backend::reference {

// One row's update of one matrix, in Punica's two halves (Chen et al., 2023): A shrinks the input
// to the rank, and B expands that to the outputs.
class LowRankTerm {
 public:
  // It adds nothing if the row's adapter does not update the projection.
  LowRankTerm(const HostExecutor& step, const program::Projection& by, int row,
              std::span<const float> padded_in);
  LowRankTerm(const HostExecutor& step, program::WeightId b, std::span<const float> shrunk)
      : step_(step), b_(b), shrunk_(shrunk.begin(), shrunk.end()) {}

  float add_to(float sum, int column) const;

 private:
  const HostExecutor& step_;
  program::WeightId b_{};
  std::vector<float> shrunk_;
};

}  // namespace plait::backend::reference
