// Writes the rotations of a step's table.
#pragma once
#include <span>
#include <vector>

#include "backend/positions.h"

namespace plait::backend::gpu {

// Every pass of a vision tower needs them again, and computing them would take as long as the GPU
// takes for the pass. So a program with passes has them for each position along an axis.
class RotationWriter {
 public:
  explicit RotationWriter(const program::Program& program);

  // Does what write_rotation() does. It never reads `out`, which is upload memory.
  void write(int rope, const Segment& segment, int position, std::span<float> out) const;

 private:
  const std::vector<program::Rope>& ropes_;
  std::vector<float> kept_;  // [rope][position][rotation_floats()]
};

}  // namespace plait::backend::gpu
