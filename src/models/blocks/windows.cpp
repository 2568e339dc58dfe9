#include "models/blocks/windows.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "models/blocks/block.h"
#include "models/blocks/rope.h"

namespace plait::models {
namespace {

int read_window(const Config& config) {
  if (config.is_null("sliding_window")) return 0;
  return config.integer("sliding_window", kContextRange, 4096);
}

}  // namespace

std::vector<std::string_view> read_layer_kinds(
    const Config& config, std::string_view key, const std::vector<std::string_view>& known,
    const std::function<std::string_view(int layer)>& usual) {
  const int layers = config.integer("num_hidden_layers", kLayersRange);
  const std::vector<std::string> types = config.texts(key);
  if (!types.empty() && std::ssize(types) != layers) {
    config.refuse(
        key, fmt::format("lists {} layers, but num_hidden_layers is {}", types.size(), layers));
  }
  std::vector<std::string_view> kinds;
  for (int layer = 0; layer < layers; ++layer) {
    const std::string_view type = types.empty() ? usual(layer) : std::string_view(types[layer]);
    const auto found = std::ranges::find(known, type == "attention" ? kFullLayer
                                                : type == "mamba"   ? kLinearLayer
                                                                    : type);
    if (found == known.end()) {
      config.unsupported(
          key,
          fmt::format("{} and {}", fmt::join(known.begin(), known.end() - 1, ", "), known.back()));
    }
    kinds.push_back(*found);
  }
  return kinds;
}

std::vector<bool> read_layer_types(const Config& config, std::string_view other,
                                   const std::function<bool(int layer)>& is_other) {
  const auto usual = [&](int layer) { return is_other(layer) ? other : kFullLayer; };
  std::vector<bool> others;
  for (const auto kind : read_layer_kinds(config, "layer_types", {kFullLayer, other}, usual)) {
    others.push_back(kind == other);
  }
  return others;
}

std::vector<int> read_windows(const Config& config, const std::function<bool(int layer)>& slides) {
  std::vector<int> windows;
  for (const bool sliding : read_layer_types(config, kSlidingLayer, slides)) {
    windows.push_back(sliding ? read_window(config) : 0);
  }
  return windows;
}

std::vector<int> read_uniform_windows(const Config& config) {
  std::vector<int> windows(config.integer("num_hidden_layers", kLayersRange), read_window(config));
  return windows;
}

std::vector<int> read_later_windows(const Config& config) {
  if (!config.flag("use_sliding_window", false)) return {};
  const int first = config.integer("max_window_layers", {0, kLayersRange.max}, 28);
  return read_windows(config, [&](int layer) { return layer >= first; });
}

std::vector<int> read_rope_layers(const Config& config) {
  const int layers = config.integer("num_hidden_layers", kLayersRange);
  std::vector<int> has_rope = config.integers("no_rope_layers", {0, 1});
  if (has_rope.empty()) {
    const int interval = config.integer("no_rope_layer_interval", kLayersRange, 4);
    for (int layer = 0; layer < layers; ++layer) has_rope.push_back((layer + 1) % interval != 0);
  }
  if (std::ssize(has_rope) < layers) {
    config.refuse("no_rope_layers", fmt::format("lists {} layers, but num_hidden_layers is {}",
                                                has_rope.size(), layers));
  }
  return has_rope;
}

}  // namespace plait::models
