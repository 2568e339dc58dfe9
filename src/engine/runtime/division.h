// Divides memory among the KV caches of several models, once, so that they can stay loaded side by
// side. A model's context is then the same whatever else is loaded.
#pragma once
#include <functional>
#include <vector>

#include "engine/runtime/bytes.h"

namespace plait::engine {

// Below this context, taking turns serves people better than staying side by side.
inline constexpr int kMinSharedContext = 8192;

// The sizes that a model's KV cache may have, in tokens. They ascend, and are whole pages.
struct CacheRange {
  int min_tokens = 0;      // It holds the shortest context that is acceptable.
  int context_tokens = 0;  // It holds the context that the model would have alone.
  int max_tokens = 0;      // The model would have this alone.
  std::function<PlaceBytes(int tokens)> bytes;  // Gives all that the model then takes.
};

// Gives each model's size. What is beyond one context is given up first, and then contexts shrink,
// the longest first. If even that is not enough, the largest model keeps its own size and takes
// turns with the rest, which are divided again.
std::vector<int> divide_caches(const std::vector<CacheRange>& models, const PlaceBytes& capacity);

// For a model whose company is not known. If it can, it leaves room for another like itself.
int cache_on_demand(const CacheRange& model, const PlaceBytes& capacity);

}  // namespace plait::engine
