// The pass for weights whose columns are permuted, as in GPTQ's act-order checkpoints.
#pragma once
#include <map>

#include "program/program.h"

namespace plait::program {

// Both tensors are vectors in the checkpoint. Weights may share them.
struct ColumnOrder {
  Tensor order;   // For each column of the weight, the stored column that it holds, or -1.
  Tensor places;  // For each stored column, where the weight holds it.
  int columns;    // The weight's columns, counting any gaps.
};

// Permutes the input of each matmul with such a weight, and each row that is looked up in one. Call
// it before compile(). Returns the weights that are used in some other way, which cannot run.
std::vector<WeightId> reorder_columns(Program& recorded,
                                      const std::map<WeightId, ColumnOrder>& orders);

}  // namespace plait::program
