// How each of Gemma 4's layers attends.
#pragma once
#include "models/blocks/attention.h"

namespace plait::models {

struct Gemma4Layer {
  Attention attention;
  int source;                 // It reads this layer's keys and values, which may be its own.
  bool has_value_projection;  // Otherwise the values come from the keys' projection.
};

std::vector<Gemma4Layer> read_gemma4_layers(const Config& stated);

}  // namespace plait::models
