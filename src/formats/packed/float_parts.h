// The tensors of a checkpoint in FP8 or NVFP4.
#pragma once
#include "formats/checkpoint.h"

namespace plait::formats::packed {

// Makes one matrix of each module's weights and their scales, if there are any, and drops the
// scales of activations.
Checkpoint join_float_parts(Checkpoint checkpoint, const ModelFiles& files);

}  // namespace plait::formats::packed
