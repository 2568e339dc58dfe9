// Weights in main memory.
#pragma once
#include <functional>
#include <list>
#include <optional>
#include <set>
#include <vector>

#include "backend/backend.h"
#include "base/arena.h"
#include "base/thread_pool.h"

namespace plait::backend {

class HostWeights final : public Weights {
 public:
  static std::int64_t bytes(const program::Program& program);

  HostWeights(const program::Program& program, const program::WeightSource& source,
              ThreadPool& pool, const Backend::LoadOptions& options);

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

  // Calls `work`, which reads the weights. Throws if they are mapped from a file, and another
  // process has changed them before or during the call.
  void use(const std::function<void()>& work) const;

 private:
  struct Place {
    const std::byte* start;
    std::int64_t panel_bytes;
  };

  const std::byte* lend(const program::Weight& wanted) const;

  std::shared_ptr<const HostWeights> lender_;
  std::vector<std::pair<program::Weight, const std::byte*>> tables_;  // These can be lent.
  std::set<std::shared_ptr<program::WeightMapping>> mappings_;
  std::list<Arena> memory_;
  std::vector<Place> places_;
};

}  // namespace plait::backend
