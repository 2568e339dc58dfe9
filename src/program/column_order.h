// The pass for weights that hold their columns in another order than the values that they meet.
#pragma once
#include <map>

#include "program/program.h"

namespace plait::program {

// Both are vectors in the checkpoint. Weights may share them.
struct ColumnOrder {
  Tensor order;   // For each column of the weight, the stored column that it holds, or -1.
  Tensor places;  // For each stored column, where the weight holds it.
  int columns;    // Of the weight, with any gaps.
};

// Gathers the input of each product with such a weight, and each row that is looked up in one. It
// comes before compile(). Returns the weights that neither uses, which cannot run.
std::vector<WeightId> reorder_columns(Program& recorded,
                                      const std::map<WeightId, ColumnOrder>& orders);

}  // namespace plait::program
