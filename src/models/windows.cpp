#include "models/windows.h"

#include <fmt/core.h>

#include "models/decoder.h"
#include "models/rope.h"

namespace plait::models {

std::vector<int> read_windows(const Config& config, const std::function<bool(int layer)>& slides) {
  const int layers = config.integer("num_hidden_layers", kLayersRange);
  const std::vector<std::string> types = config.texts("layer_types");
  if (!types.empty() && std::ssize(types) != layers) {
    config.refuse("layer_types", fmt::format("lists {} layers, but num_hidden_layers is {}",
                                             types.size(), layers));
  }
  std::vector<int> windows(layers);
  for (int layer = 0; layer < layers; ++layer) {
    if (!types.empty() && types[layer] != kFullLayer && types[layer] != kSlidingLayer) {
      config.unsupported("layer_types", fmt::format("{} and {}", kFullLayer, kSlidingLayer));
    }
    const bool sliding = types.empty() ? !slides || slides(layer) : types[layer] == kSlidingLayer;
    if (sliding && !config.is_null("sliding_window")) {
      windows[layer] = config.integer("sliding_window", kContextRange, 4096);
    }
  }
  return windows;
}

std::vector<int> read_later_windows(const Config& config) {
  if (!config.flag("use_sliding_window", false)) return {};
  const int first = config.integer("max_window_layers", {0, kLayersRange.most}, 28);
  return read_windows(config, [&](int layer) { return layer >= first; });
}

}  // namespace plait::models
