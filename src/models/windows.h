// Which layers have full attention, and which a sliding window or something else.
#pragma once
#include <functional>
#include <vector>

#include "formats/config.h"

namespace plait::models {

// For each layer, whether it is of the `other` type and not full attention. `layer_types` says so,
// or else `is_other` does, or else all are.
std::vector<bool> read_layer_types(const formats::Config& config, std::string_view other,
                                   const std::function<bool(int layer)>& is_other);

// Each layer's window, with 0 for full attention. `layer_types` says which layers slide, or else
// `slides` does, or else all do. None does if `sliding_window` is null.
std::vector<int> read_windows(const formats::Config& config,
                              const std::function<bool(int layer)>& slides = {});

// As Qwen has them: only if `use_sliding_window` is on, and from layer `max_window_layers` on.
std::vector<int> read_later_windows(const formats::Config& config);

}  // namespace plait::models
