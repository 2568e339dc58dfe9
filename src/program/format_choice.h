// Which format each weight gets under a quantization.
#pragma once
#include "program/program.h"
#include "program/quantize.h"

namespace plait::program {

// Of a program that is not compiled yet. Projections take at most 4.5 bits a weight at q4, and
// what only later outputs need has no say in the formats of the rest.
void choose_formats(Program& program, Quantization quantization);

}  // namespace plait::program
