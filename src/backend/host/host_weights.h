// Weights in main memory.
#pragma once
#include <optional>
#include <vector>

#include "backend/backend.h"
#include "base/arena.h"
#include "base/thread_pool.h"

namespace plait::backend {

class HostWeights final : public Weights {
 public:
  static std::int64_t bytes(const program::Program& program);

  HostWeights(const program::Program& program, const program::WeightSource& source,
              ThreadPool& pool, const Backend::Progress& progress);

  const std::byte* panel(program::WeightId id, int index) const {
    const Place& place = places_[static_cast<size_t>(id)];
    return place.start + index * place.panel_bytes;
  }
  const float* vector(program::WeightId id) const {
    return reinterpret_cast<const float*>(panel(id, 0));
  }
  const float* vector(std::optional<program::WeightId> id) const {
    return id ? vector(*id) : nullptr;
  }

 private:
  struct Place {
    const std::byte* start;
    std::int64_t panel_bytes;
  };

  // The entry is null for a weight that is in `memory_`.
  std::vector<std::shared_ptr<const std::byte>> in_place_;
  std::optional<Arena> memory_;
  std::vector<Place> places_;
};

}  // namespace plait::backend
