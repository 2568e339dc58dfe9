// The last tokens of a text, and where each short run of them occurs.
#pragma once
#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "base/types.h"

namespace plait::speculation {

// A place is a position in the text, and stands for the suffix that ends just before it. Places
// are found through hash chains over a ring buffer, as in an LZ77 compressor. Unlike a suffix
// tree, that takes constant time to add a token, and none to drop the oldest.
class SuffixIndex {
 public:
  // There are chains for suffixes of these lengths.
  static constexpr std::array<int, 3> kOrders = {1, 2, 6};
  static constexpr std::int64_t kBytesPerToken = 24;

  SuffixIndex() = default;
  // `capacity` is a power of two, from 2. The first token that is added gets `first_place`.
  SuffixIndex(int capacity, std::int64_t first_place);

  int capacity() const { return static_cast<int>(entries_.size()); }
  std::int64_t begin() const { return std::max(first_place_, end_ - capacity()); }
  std::int64_t end() const { return end_; }
  TokenId operator[](std::int64_t place) const { return entry(place).token; }

  // Adds the last of `text`. It is found only with the same `key`, but for collisions.
  void push(std::span<const TokenId> text, std::uint64_t key);

  // Adds to `places` some of the latest that may have the same suffix as `text`, for each order.
  void find(std::span<const TokenId> text, std::uint64_t key,
            std::vector<std::int64_t>& places) const;

 private:
  // A link has the low bits of a place. One that is stale leads to a place that does not match.
  struct Entry {
    TokenId token;
    std::array<std::uint32_t, kOrders.size()> earlier;
  };

  const Entry& entry(std::int64_t place) const { return entries_[place & (capacity() - 1)]; }
  size_t bucket(std::span<const TokenId> text, size_t order, std::uint64_t key) const;

  std::vector<Entry> entries_;
  std::vector<std::uint32_t> latest_;  // It has a link for each bucket.
  std::int64_t first_place_ = 0;
  std::int64_t end_ = 0;
};

}  // namespace plait::speculation
