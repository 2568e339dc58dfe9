// Keeps the target model's hidden states, or features, for each token in its KV cache, so that a
// draft head can read them later.
#pragma once
#include <cstdint>
#include <span>

#include "backend/backend.h"
#include "base/arena.h"
#include "scheduler/sequence.h"

namespace plait::speculation {

// A token's features are filed under the target's page that has its keys and values. So whatever
// shares or restores a page, such as a fork or a prefix-cache hit, gets them too. They are kept as
// bfloat16 unless the cache is f32.
class FeatureStore {
 public:
  FeatureStore(const program::CacheLayout& target_layout, const backend::Capacity& target,
               int width);
  static std::int64_t memory_bytes(const backend::Capacity& target, int width);

  int width() const { return width_; }
  int group() const { return group_; }  // Only the pages of this cache group have features.
  std::span<std::byte> of_page(PageId page) const {
    return {row(page, 0), static_cast<size_t>(row_bytes_ * kPageTokens)};
  }

  // Every batch of the target must pass through here.
  void record(const backend::Batch& batch, backend::Executor& target);

  // Positions from this one to the last computed one can be read. It is 0 unless every layer has a
  // window.
  int first_position(const scheduler::Sequence& sequence) const;
  void read(const scheduler::Sequence& sequence, int first, std::span<float> rows) const;

 private:
  std::byte* row(PageId page, int position) const;

  int group_;  // This cache group holds its pages for longest.
  int width_;
  bool narrow_;
  std::int64_t row_bytes_;
  Arena rows_;
};

}  // namespace plait::speculation
