// The Llama block, which other families vary.
#pragma once
#include <vector>

#include "models/decoder.h"

namespace plait::models {

struct LlamaOptions {
  int default_context;
  bool query_key_value_bias = false;
  bool output_bias = false;
  bool feed_forward_bias = false;
  std::vector<int> windows;  // Of each layer, with 0 for full attention. Empty: all are full.
};

Decoder llama_like(const Config& config, const LlamaOptions& options);

// Each layer's window. `layer_types` says which layers slide, or else those from `first_sliding` on
// do. None does if `sliding_window` is null.
std::vector<int> read_windows(const Config& config, int first_sliding);

}  // namespace plait::models
