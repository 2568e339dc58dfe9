// Cuts a compiled program into one for each layer, which can run with only that layer in memory.
#pragma once
#include <string>
#include <vector>

#include "program/program.h"

namespace plait::calibration {

struct Layer {
  // The weights, by their ids in the whole program, that multiply one value.
  struct Input {
    program::ValueId value;
    bool feeds_attention;
    std::vector<program::WeightId> weights;
  };

  // Its quantized weights are at 8 bits. Its input is the `received` values side by side. Each of
  // `inputs` and of `passed_on` is an output, under output_name().
  program::Program program;
  std::vector<Input> inputs;
  std::vector<program::ValueId> received;
  std::vector<program::ValueId> passed_on;  // Later layers receive these.
};

std::string output_name(program::ValueId value);

// Whether its format gains from calibration.
bool is_calibrated(const program::Weight& weight);

// Each weight is listed once at most. The program must have no Input op.
std::vector<Layer> cut_into_layers(const program::Program& whole);

}  // namespace plait::calibration
