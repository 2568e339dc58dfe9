// The passes that turn a recorded program into one that a back end can run.
#pragma once
#include "program/program.h"

namespace plait::program {

// Runs every pass below, in order. Weights are untouched, so their formats may be set at any time.
Program compile(Program recorded);

// Folds activations, gates and residual sums into the MatMul that feeds them, and merges MatMuls
// that read the same value. The results keep their bits.
void fuse(Program& program);

// Moves to the head every op that neither the cache nor an every-token output depends on.
void split_head(Program& program);

void assign_cache_groups(Program& program);

// Gives each value a place in its stage's buffer, reusing those of values that are no longer read.
void assign_buffers(Program& program);

}  // namespace plait::program
