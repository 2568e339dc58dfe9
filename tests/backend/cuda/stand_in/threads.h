// The threads of a block, as fibers that take turns on one core.
#pragma once
#include <array>
#include <functional>

namespace plait::stand_in {

struct Index {
  unsigned x, y, z;
};

extern Index thread_index;
extern Index block_index;

// Each warp runs as far ahead of the next as it can, so a missing barrier spoils the result.
void run_block(const std::function<void()>& kernel);

// These stop the process unless all the threads of the block, or of the warp, call them alike.
void meet_block();

using Offer = std::array<unsigned, 6>;
// Returns the offers of all 32 lanes, which last until the next call.
const Offer* meet_warp(const Offer& mine);

}  // namespace plait::stand_in
