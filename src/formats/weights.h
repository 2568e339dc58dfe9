// From a checkpoint's tensors to a program's weights.
#pragma once
#include <cstdint>
#include <memory>

#include "formats/checkpoint.h"
#include "program/program.h"
#include "program/quantize.h"

namespace plait::formats {

// q8 under three billion parameters, and q4 from there on.
program::Quantization default_quantization(const program::Program& program);

// Gives each matrix the format that it is stored in, where that suits its role. Reads no weights.
void keep_stored_formats(program::Program& program, const Checkpoint& checkpoint);

// Checks that the checkpoint has every weight of the program, in the right shape, and warns of
// tensors that are left over. The source converts as it reads, and keeps no pointer to `program`.
std::unique_ptr<program::WeightSource> make_weight_source(Checkpoint checkpoint,
                                                          const program::Program& program);

// Their names. The embedding is first and the output table last. They may be one.
std::vector<std::string> vocabulary_tables(const program::Program& program);

// The most memory that one call of the source's read() takes while it runs.
std::int64_t weight_source_scratch_bytes(const program::Program& program);

}  // namespace plait::formats
