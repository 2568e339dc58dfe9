// The pass that lets an encoder run on a few rows at a time, though each row attends to all.
#pragma once
#include "program/program.h"

namespace plait::program {

// Cuts a compiled program whose attention is not causal into passes over its rows. One pass stores
// a layer's keys and values, and the next attends to them and finishes the layer. Within a pass,
// rows may run in any steps and any order, but all must end it before any starts the next. Only the
// first pass reads the input, and only the last makes the outputs, which are for every token.
//
// What passes hand on is spilled to the states, so a sequence needs a state of its own for each
// block of 16 positions, and pages for one layer. The weights stay as they are.
Program split_passes(const Program& compiled);

}  // namespace plait::program
