// The tensors of a vision tower, under one spelling and in the shapes that its programs ask for.
#pragma once
#include <span>
#include <string>

#include "formats/checkpoint.h"
#include "program/weight.h"

namespace plait::formats {

// Releases of transformers have saved a tower under several prefixes. This gives the name that the
// towers in src/models/vision use, or an empty one for a tensor that is no part of a tower.
std::string name_in_tower(std::string name);

Checkpoint with_tower_names(const Checkpoint& model);  // It leaves out the text model.

// Keeps only the tensors of these weights, since a tower may have more than a model runs, such as a
// pooling head. A convolution, or a stack of tables, becomes a matrix.
Checkpoint as_tower_weights(const Checkpoint& tower, std::span<const program::Weight> weights);

}  // namespace plait::formats
