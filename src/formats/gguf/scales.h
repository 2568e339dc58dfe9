// The `.scale` tensors with which GGUF files in NVFP4 or FP8 multiply a matrix, or each expert.
#pragma once
#include "formats/gguf/model.h"

namespace plait::formats::gguf {

// Whether it is the scale of a matrix that the model has, or of that matrix's inputs.
bool is_scale(Parts parts, const std::string& name);

// Works as make_tensor() does, and applies any scale. FP8 has no format of its own and gets q8, as
// does a matrix with a scale that its format cannot take in.
std::shared_ptr<const StoredTensor> make_scaled_tensor(Parts parts, const Header& part,
                                                       const std::string& name,
                                                       int interleaved_heads = 0);

}  // namespace plait::formats::gguf
