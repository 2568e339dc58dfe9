// Which format each weight gets under a quantization.
#pragma once
#include "program/program.h"
#include "program/quantize.h"

namespace plait::program {

// Of a program as it was recorded, or compiled.
void choose_formats(Program& program, Quantization quantization);

}  // namespace plait::program
