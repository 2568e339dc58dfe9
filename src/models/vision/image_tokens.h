// How a text model treats the placeholder tokens of an image.
#pragma once
#include "base/types.h"

namespace plait::models {

struct ImageTokens {
  enum class Positions {
    sequential,  // As any other token's.
    // M-RoPE. In a run that starts at position p, the token in row r and column c of its grid has
    // (p, p + r, p + c), and the text goes on at p + max(rows, columns).
    grid,
  };

  // Which layers let the tokens of a run see all of that run. A sliding window still bounds how far
  // back they see, except with `past_windows`, which is everywhere too.
  enum class BothWays { nowhere, in_sliding_layers, everywhere, past_windows };

  // The id that the model is given for each. It is always within the vocabulary. Gemma 4 looks up
  // its per-layer embeddings by it, so there it is the padding token.
  TokenId placeholder = 0;
  Positions positions = Positions::sequential;
  BothWays both_ways = BothWays::nowhere;
  // DeepStack: the tower has a further row for each token, to add after each of the first layers.
  int deepstack_layers = 0;
};

}  // namespace plait::models
