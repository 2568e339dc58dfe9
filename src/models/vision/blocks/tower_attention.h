// A tower's attention, and 2D RoPE, in which some of a head's pairs turn by the patch's row and the
// others by its column.
#pragma once
#include <span>

#include "models/blocks/attention.h"

namespace plait::models {

enum class Axis { row = 1, column = 2 };  // As TilePlan::patches numbers them.

double read_axial_theta(const Config& config, double usual);

void add_axis(program::Rope& rope, Axis axis, std::span<const float> frequencies);

// Every patch sees every other. The result has no biases and no RoPE.
Attention read_tower_attention(const Config& config, std::string_view heads_key, int width);

}  // namespace plait::models
