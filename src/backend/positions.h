// What every back end works out from a token's position.
#pragma once
#include <algorithm>

#include "backend/backend.h"

namespace plait::backend {

// `window` is an Attention op's sliding window, or 0 for full attention.
inline int first_visible_position(int position, int window) {
  return window > 0 ? std::max(0, position + 1 - window) : 0;
}

// The recurrent state that holds a block of 16 positions.
PageId state_of(const Segment& segment, int block);

// Writes the cosines of the RoPE angles at one of the segment's positions, and then the sines.
void write_rotation(const program::Rope& rope, const Segment& segment, int position, float* out);

// The most floats that write_rotation() writes for any of the program's ropes.
int rotation_floats(const program::Program& program);

}  // namespace plait::backend
