// Turns a checkpoint's tensors into a program's weights.
#pragma once
#include <cstdint>
#include <memory>

#include "formats/checkpoint.h"
#include "formats/tensor_checks.h"
#include "program/program.h"
#include "program/quantize.h"

namespace plait::formats {

// Returns q8 under three billion parameters, and q4 from there on.
program::Quantization default_quantization(const program::Program& program);

// Gives each matrix the format that it is stored in, where that suits its role. Reads no weights.
void keep_stored_formats(program::Program& program, const Checkpoint& checkpoint);

// Checks that the checkpoint has every weight of the program, in the right shape, and no tensor
// besides that could be part of the model. Throws OwnLmHead if the program ties tensors that
// differ. The source converts as it reads, and keeps no pointer to `program`.
std::unique_ptr<program::WeightSource> make_weight_source(Checkpoint checkpoint,
                                                          const program::Program& program);

// Fills `out` from the weight's row `first` on, out of a tensor that may stack it with others. Each
// element of a vector counts as a row.
void read_rows(const StoredTensor& stored, const program::Weight& weight, int first,
               std::span<float> out);

// Returns the max memory that one call of the source's read() takes while it runs.
std::int64_t weight_source_scratch_bytes(const program::Program& program);

}  // namespace plait::formats
