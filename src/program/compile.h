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

// Chooses the KV cache groups, and then does assign_cache_slots().
void assign_cache_groups(Program& program);

// Gives each KV head its group and slot, and each recurrent op its state slot. `part` is some of a
// program's layers or heads. It gets the groups of the `whole`, and so takes the same block tables.
void assign_cache_slots(Program& part, const CacheLayout& whole);

// Has every causal attention op see at most `window` positions, the first `sink_tokens` of the
// sequence among them, and assigns the cache groups anew. compile() does not run it.
void limit_attention(Program& program, int window, int sink_tokens);

// Gives each value a place in its stage's buffer, reusing those of values that are no longer read.
void assign_buffers(Program& program);

}  // namespace plait::program
