// Brings the many layouts in which an MoE's experts are saved to one.
#pragma once
#include "formats/checkpoint.h"

namespace plait::formats {

inline constexpr int kMaxExperts = 1024;  // The limit applies to each layer.

// A few bytes of an index can stand for thousands of experts, so whoever takes a stack apart calls
// this after it. Throws if there are more tensors than any model has.
void check_tensor_count(const Checkpoint& checkpoint);

// Gives each expert its own tensors, named as in `mlp.experts.0.gate_proj.weight`. Reads no
// weights.
Checkpoint unstack_experts(Checkpoint stored);

}  // namespace plait::formats
