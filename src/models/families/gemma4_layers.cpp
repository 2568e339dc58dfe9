#include "models/families/gemma4_layers.h"

#include <fmt/core.h>

#include <charconv>
#include <map>

#include "base/json.h"
#include "models/blocks/windows.h"

namespace plait::models {
namespace {

constexpr std::string_view kPerLayer = "per_layer_config";
constexpr std::string_view kSharedLayers = "num_kv_shared_layers";

std::vector<int> read_gemma4_windows(const Config& config) {
  if (config.is_null("sliding_window")) {
    config.refuse("sliding_window", "is null, but Gemma 4 needs one");
  }
  std::vector<int> windows = read_windows(config, [](int layer) { return (layer + 1) % 6 != 0; });
  windows.back() = 0;  // transformers gives the last layer full attention, whatever its type.
  return windows;
}

// Returns, for each layer, the sizes that replace the model's. The published configs state those of
// full attention, and transformers saves them layer by layer.
std::vector<Json> read_layer_sizes(const Config& config, const std::vector<int>& windows,
                                   bool keys_are_values) {
  std::vector<Json> sizes(windows.size(), Json::object());
  if (!config.has(kPerLayer) && !config.is_null(kPerLayer)) {
    Json full = {{"head_dim", config.integer("global_head_dim", kHeadSizeRange, 512)}};
    if (keys_are_values && config.has("num_global_key_value_heads")) {
      full["num_key_value_heads"] = config.integer("num_global_key_value_heads", kHeadsRange);
    }
    for (size_t layer = 0; layer < windows.size(); ++layer) {
      if (windows[layer] == 0) sizes[layer] = full;
    }
  }
  const std::optional<Config> listed = config.section(kPerLayer);
  const Json entries = listed ? listed->to_json() : Json::object();
  for (const auto& entry : entries.items()) {
    const std::string& key = entry.key();
    size_t layer = sizes.size();
    const char* const end = key.data() + key.size();
    if (std::from_chars(key.data(), end, layer).ptr != end || layer >= sizes.size()) {
      listed->refuse(key, fmt::format("is not the number of one of {} layers", sizes.size()));
    }
    const std::optional<Config> own = listed->section(key);
    for (const auto& [name, range] :
         {std::pair{"head_dim", kHeadSizeRange}, {"num_key_value_heads", kHeadsRange}}) {
      if (own && own->has(name)) sizes[layer][name] = own->integer(name, range);
    }
  }
  return sizes;
}

Config with_usual_ropes(const Config& config) {
  if (const auto parameters = config.section("rope_parameters")) {
    if (!parameters->has(kFullLayer)) {
      config.refuse("rope_parameters", "needs a section for full_attention");
    }
    return config;
  }
  return config.with_values(R"({"rope_parameters": {
      "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
      "full_attention":
          {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6}}})");
}

}  // namespace

std::vector<Gemma4Layer> read_gemma4_layers(const Config& stated) {
  const Config config = with_usual_ropes(stated);
  const std::vector<int> windows = read_gemma4_windows(config);
  const auto count = static_cast<int>(windows.size());
  const int storing = count - config.integer(kSharedLayers, {0, count - 1.0}, 0);
  const bool keys_are_values = config.flag("attention_k_eq_v", false);
  const std::vector<Json> sizes = read_layer_sizes(config, windows, keys_are_values);

  std::vector<Gemma4Layer> layers;
  std::map<int, int> last_to_store;  // By window.
  for (int layer = 0; layer < count; ++layer) {
    Attention attention = read_attention_with_bias(config.with_values(sizes[layer].dump()));
    attention.shape.scale = 1;  // The norms of queries and keys have learned it.
    attention.windows = windows;
    if (layer < storing) last_to_store[windows[layer]] = layer;
    const auto source = last_to_store.find(windows[layer]);
    if (source == last_to_store.end() || sizes[source->second] != sizes[layer]) {
      config.refuse(kSharedLayers,
                    fmt::format("is {}, which leaves no layer like layer {} to share its keys",
                                count - storing, layer));
    }
    layers.push_back({attention, source->second, !keys_are_values || windows[layer] > 0});
  }
  return layers;
}

}  // namespace plait::models
