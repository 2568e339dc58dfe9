// The matrices that a stage reads, for estimates of its time.
#pragma once
#include <vector>

#include "program/program.h"

namespace plait::program {

// Lists the matrices that one row is multiplied by. An MoE's first top_k experts stand in for those
// that the router would choose.
std::vector<WeightId> matrices_for_a_row(const Stage& stage);

}  // namespace plait::program
