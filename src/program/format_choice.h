// Which format each weight gets under a quantization.
#pragma once
#include "program/program.h"
#include "program/quantize.h"

namespace plait::program {

// Under q4, projections average at most 4.625 bits a weight; under q2, q3, q5 and q6, at
// most 2.75, 3.875, 5.5 and 6.5. The program must not be compiled yet. Weights that only the
// outputs after the first need do not affect the formats of the others.
void choose_formats(Program& program, Quantization quantization);

}  // namespace plait::program
