// Amounts of memory, with one number for each place: main memory, and then any GPU.
#pragma once
#include <algorithm>
#include <cstdint>
#include <functional>
#include <vector>

namespace plait::engine {

using PlaceBytes = std::vector<std::int64_t>;

inline void add_bytes(PlaceBytes& sum, const PlaceBytes& more) {
  for (size_t place = 0; place < more.size(); ++place) sum[place] += more[place];
}

inline bool fits_in(const PlaceBytes& bytes, const PlaceBytes& capacity) {
  return std::ranges::equal(bytes, capacity, std::less_equal());
}

}  // namespace plait::engine
