// Running a model on the weights that another tool has quantized.
#pragma once
#include "formats/checkpoint.h"
#include "formats/packed/scheme.h"
#include "program/program.h"

namespace plait::formats::packed {

// Makes one matrix of each module's quants, scales, zero points and groups, if there are any.
Checkpoint join_parts(Checkpoint checkpoint, const ModelFiles& files);

// Gives each weight a format that holds it exactly. It needs no weights, and comes before
// compile().
void keep_formats(program::Program& recorded, const Scheme& scheme);

// Checks that the tensors are packed as keep_formats() took them to be, and adds the orders of
// columns that it made the program read.
Checkpoint with_column_orders(Checkpoint checkpoint, const program::Program& program,
                              const Scheme& scheme);

}  // namespace plait::formats::packed
