// Which format each weight gets under a quantization.
#pragma once
#include "program/program.h"
#include "program/quantize.h"

namespace plait::program {

// The program must not be compiled yet. At q4, projections average at most 4.5 bits a weight.
// Weights that only the outputs after the first need do not affect the formats of the others.
void choose_formats(Program& program, Quantization quantization);

}  // namespace plait::program
