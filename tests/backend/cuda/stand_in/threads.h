// The threads of a block, as fibers that take turns on one core, and their shared memory.
#pragma once
#include <array>
#include <cstddef>
#include <functional>

namespace plait::stand_in {

struct Index {
  unsigned x, y, z;
};

extern Index thread_index;
extern Index block_index;
extern Index block_size;
extern Index grid_size;
extern unsigned warp_size;
extern unsigned long long blocks_run;

// Each warp runs as far ahead of the next as it can, so a missing barrier spoils the result.
void run_block(const std::function<void()>& kernel, size_t shared_bytes);

// These stop the process unless all the threads of the block, or of the warp, call them alike.
void meet_block();

using Offer = std::array<unsigned, 6>;
// Returns the offers of all the lanes, which last until the next call.
const Offer* meet_warp(const Offer& mine);

// It is full of NaNs when a block starts, and a page that cannot be touched follows it.
unsigned char* dynamic_shared_memory();

// The target of an asynchronous copy is full of NaNs until the thread waits for the copy's group.
void start_copy(void* to, const void* from, size_t bytes);  // From null come zeros.
void close_copy_group();
void finish_copies(unsigned groups_left);

}  // namespace plait::stand_in
