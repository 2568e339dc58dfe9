// Which layers have full attention, and which have a sliding window or another token mixer.
#pragma once
#include <functional>
#include <string_view>
#include <vector>

#include "formats/config.h"

namespace plait::models {

inline constexpr std::string_view kLinearLayer = "linear_attention";

// Reads each layer's type from the list at `key`, in today's spelling. It is one of `known`. If the
// config has no list, `usual` gives it.
std::vector<std::string_view> read_layer_kinds(
    const formats::Config& config, std::string_view key, const std::vector<std::string_view>& known,
    const std::function<std::string_view(int layer)>& usual);

// For each layer, whether it is of the `other` type and not full attention. `layer_types` says so
// or, if the config has none, `is_other` does.
std::vector<bool> read_layer_types(const formats::Config& config, std::string_view other,
                                   const std::function<bool(int layer)>& is_other);

// Each layer's window, with 0 for full attention. `layer_types` says which layers slide or, if the
// config has none, `slides` does. No layer slides if `sliding_window` is null.
std::vector<int> read_windows(const formats::Config& config,
                              const std::function<bool(int layer)>& slides);

// Gives `sliding_window` to every layer. This is for the families that ignore `layer_types`.
std::vector<int> read_uniform_windows(const formats::Config& config);

// Qwen's layers slide only if `use_sliding_window` is on, and from layer `max_window_layers` on.
std::vector<int> read_later_windows(const formats::Config& config);

// Whether each layer has RoPE. Despite its name, `no_rope_layers` has a 1 for those that do.
std::vector<int> read_rope_layers(const formats::Config& config);

}  // namespace plait::models
