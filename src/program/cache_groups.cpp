// The pass that assigns attention layers to KV cache groups, and recurrent ops to state slots.
#include <map>
#include <numeric>

#include "base/error.h"
#include "program/compile.h"

namespace plait::program {

void assign_cache_groups(Program& program) {
  CacheLayout& cache = program.cache;
  for (const Rope& rope : program.ropes) {
    if (rope.original_context == 0) continue;
    if (cache.original_context != 0 && cache.original_context != rope.original_context) {
      fail(
          "The layers' longrope settings have different original_max_position_embeddings, {} and "
          "{}, which plait does not support.",
          cache.original_context, rope.original_context);
    }
    cache.original_context = rope.original_context;
  }

  std::map<int, std::vector<Attention*>> layers_by_window;
  for (Op& op : program.body.ops) {
    if (auto* filter = std::get_if<Convolve>(&op)) filter->state_slot = cache.state_slots++;
    if (auto* rule = std::get_if<LinearAttention>(&op)) rule->state_slot = cache.state_slots++;
    auto* layer = std::get_if<Attention>(&op);
    if (layer == nullptr) continue;
    const Attention::Shape& shape = layer->shape;
    PLAIT_CHECK(layers_by_window.empty() ||
                (cache.kv_heads == shape.kv_heads && cache.head_size == shape.head_size));
    cache.kv_heads = shape.kv_heads;
    cache.head_size = shape.head_size;
    layers_by_window[shape.window].push_back(layer);
  }

  for (const auto& [window, layers] : layers_by_window) {
    cache.layers_per_page = std::gcd(cache.layers_per_page, static_cast<int>(layers.size()));
  }
  for (const auto& [window, layers] : layers_by_window) {
    for (int index = 0; index < std::ssize(layers); ++index) {
      layers[index]->cache_slot = index % cache.layers_per_page;
      if (layers[index]->cache_slot == 0) cache.group_windows.push_back(window);
      layers[index]->cache_group = static_cast<int>(cache.group_windows.size()) - 1;
    }
  }
}

}  // namespace plait::program
