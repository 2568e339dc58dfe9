// The many ways in which experts are saved, brought to one.
#pragma once
#include "formats/checkpoint.h"

namespace plait::formats {

// Gives each expert its own tensors, named as in `mlp.experts.0.gate_proj.weight`. Reads no
// weights.
Checkpoint unstack_experts(Checkpoint stored);

}  // namespace plait::formats
