// The passes that turn a recorded program into one that a back end can run.
#pragma once
#include "program/program.h"

namespace plait::program {

// Runs every pass below, in order. Weights are untouched, so their formats may be set at any time.
Program compile(Program recorded);

// Fuses activations, gates and residual adds into the MatMul that feeds them, and merges MatMuls
// that read the same value. The results keep their bits.
void fuse(Program& program);

// Moves to the output stage every op that neither the cache nor an every-token output depends on.
void split_output_stage(Program& program);

// Gives each attention layer its KV cache group and slot, and each recurrent op its state slot.
void assign_cache_groups(Program& program);

// Gives each value a place in its stage's buffer, reusing those of values that are no longer read.
void assign_buffers(Program& program);

}  // namespace plait::program
