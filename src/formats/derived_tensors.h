// Tensors that some families ask for, and that their checkpoints hold in another form.
#pragma once
#include "formats/checkpoint.h"

namespace plait::formats {

// Joins StableLM's gains for each head, gives Baichuan's lm_head its `inverse_norms`, and gives
// MiniMax M3 its published names. Each family is known by tensors that no other has.
Checkpoint with_derived_tensors(Checkpoint checkpoint);

}  // namespace plait::formats
