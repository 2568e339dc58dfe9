#include "engine/runtime/division.h"

#include <algorithm>
#include <optional>

#include "base/types.h"

namespace plait::engine {
namespace {

using CacheBound = int CacheRange::*;

// Water-filling: all caches have one size, but for their own bounds.
std::vector<int> sizes_at(int level, const std::vector<CacheRange>& models, CacheBound low,
                          CacheBound high) {
  std::vector<int> sizes;
  sizes.reserve(models.size());
  for (const CacheRange& model : models)
    sizes.push_back(std::clamp(level, model.*low, model.*high));
  return sizes;
}

bool fit_together(const std::vector<CacheRange>& models, const std::vector<int>& sizes,
                  const PlaceBytes& capacity) {
  PlaceBytes sum(capacity.size());
  for (size_t at = 0; at < models.size(); ++at) add_bytes(sum, models[at].bytes(sizes[at]));
  return fits_in(sum, capacity);
}

// Leaves an eighth free if it can, since the budget may be all of the machine's free memory.
std::optional<std::vector<int>> fill_between(const std::vector<CacheRange>& models, CacheBound low,
                                             CacheBound high, PlaceBytes capacity) {
  if (!fit_together(models, sizes_at(0, models, low, high), capacity)) return std::nullopt;
  for (std::int64_t& bytes : capacity) bytes -= bytes / 8;
  int pages = 0;
  for (int most = std::ranges::max(models, {}, high).*high / kPageTokens; pages < most;) {
    const int middle = most - (most - pages) / 2;
    if (fit_together(models, sizes_at(middle * kPageTokens, models, low, high), capacity)) {
      pages = middle;
    } else {
      most = middle - 1;
    }
  }
  return sizes_at(pages * kPageTokens, models, low, high);
}

std::optional<std::vector<int>> side_by_side(const std::vector<CacheRange>& models,
                                             const PlaceBytes& capacity) {
  std::vector<int> own = sizes_at(0, models, &CacheRange::max_tokens, &CacheRange::max_tokens);
  if (models.size() <= 1 || fit_together(models, own, capacity)) return own;
  auto sizes = fill_between(models, &CacheRange::context_tokens, &CacheRange::max_tokens, capacity);
  if (sizes) return sizes;
  return fill_between(models, &CacheRange::min_tokens, &CacheRange::context_tokens, capacity);
}

double least_share(const CacheRange& model, const PlaceBytes& capacity) {
  const PlaceBytes bytes = model.bytes(model.min_tokens);
  double share = 0;
  for (size_t place = 0; place < bytes.size(); ++place) {
    share = std::max(share, static_cast<double>(bytes[place]) /
                                static_cast<double>(std::max<std::int64_t>(capacity[place], 1)));
  }
  return share;
}

}  // namespace

std::vector<int> divide_caches(const std::vector<CacheRange>& models, const PlaceBytes& capacity) {
  if (auto sizes = side_by_side(models, capacity)) return std::move(*sizes);
  const auto largest = std::ranges::max_element(
      models, {}, [&](const CacheRange& model) { return least_share(model, capacity); });
  const auto index = largest - models.begin();
  std::vector<CacheRange> rest = models;
  rest.erase(rest.begin() + index);
  std::vector<int> sizes = divide_caches(rest, capacity);
  sizes.insert(sizes.begin() + index, largest->max_tokens);
  return sizes;
}

int cache_on_demand(const CacheRange& model, const PlaceBytes& capacity) {
  const auto sizes = side_by_side({model, model}, capacity);
  return sizes ? sizes->front() : model.max_tokens;
}

}  // namespace plait::engine
