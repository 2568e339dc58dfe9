// MXFP4 as gpt-oss's safetensors hold it: one tensor of 4-bit floats, and one of their scales.
#pragma once
#include "formats/checkpoint.h"
#include "formats/config.h"
#include "program/program.h"

namespace plait::formats {

inline constexpr int kMxfp4BlockBytes = 16;

struct RowSelection {
  std::int64_t first;
  std::int64_t step;
  std::int64_t count;
};

// A matrix of some of the rows of `blocks`, whose last two dimensions make up a row.
std::shared_ptr<const StoredTensor> make_mxfp4_tensor(std::shared_ptr<const StoredTensor> blocks,
                                                      std::shared_ptr<const StoredTensor> scales,
                                                      RowSelection rows);

bool has_mxfp4_experts(const Config& config);

// Gives the experts' matrices the format that holds MXFP4 exactly, and the others q8: they are a
// small part of the model, and every token uses them. Needs no weights.
void keep_experts_as_mxfp4(program::Program& program);

}  // namespace plait::formats
