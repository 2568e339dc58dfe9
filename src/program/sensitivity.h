// How much the rounding of each matrix adds to the KL divergence, judged by its place alone, since
// the memory plan needs every size before a weight is read.
#pragma once
#include <vector>

#include "program/program.h"

namespace plait::program {

struct Sensitivity {
  WeightId weight;
  // It is for the whole matrix, whatever its size, if all have the same bits. The unit is about
  // that of an MLP's first matrix in a middle layer. Each of many experts counts for nothing.
  double value;
};

// Lists the quantized projections that the first output needs, last first. The program must not be
// compiled yet.
std::vector<Sensitivity> estimate_sensitivities(const Program& program);

}  // namespace plait::program
