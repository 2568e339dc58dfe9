#include "speculation/suffix_index.h"

#include <utility>

namespace plait::speculation {
namespace {

constexpr int kPlacesPerOrder = 8;

}  // namespace

SuffixIndex::SuffixIndex(int capacity, std::int64_t first_place)
    : entries_(capacity),
      latest_(2 * entries_.size(), static_cast<std::uint32_t>(first_place - 1)),
      first_place_(first_place),
      end_(first_place) {}

// The longest suffixes, which repeat least, get half of the buckets, and the others a quarter each.
size_t SuffixIndex::bucket(std::span<const TokenId> text, size_t order, std::uint64_t key) const {
  for (const TokenId token : text.last(kOrders[order])) {
    key = (key + static_cast<std::uint32_t>(token) + 1) * 0x9E3779B97F4A7C15U;
    key ^= key >> 32;
  }
  const size_t quarter = latest_.size() / 4;
  return order * quarter + (key & ((order + 1 == kOrders.size() ? 2 : 1) * quarter - 1));
}

void SuffixIndex::push(std::span<const TokenId> text, std::uint64_t key) {
  Entry& added = entries_[end_ & (capacity() - 1)];
  added.token = text.back();
  text = text.first(text.size() - 1);
  const auto link = static_cast<std::uint32_t>(end_++);
  for (size_t order = 0; order < kOrders.size() && kOrders[order] <= std::ssize(text); ++order) {
    added.earlier[order] = std::exchange(latest_[bucket(text, order, key)], link);
  }
}

void SuffixIndex::find(std::span<const TokenId> text, std::uint64_t key,
                       std::vector<std::int64_t>& places) const {
  for (size_t order = 0; order < kOrders.size() && kOrders[order] <= std::ssize(text); ++order) {
    std::uint32_t link = latest_[bucket(text, order, key)];
    std::int64_t place = end_;
    for (int tried = 0; tried < kPlacesPerOrder; ++tried) {
      const std::uint32_t distance = static_cast<std::uint32_t>(place) - link;
      place -= distance;
      if (distance == 0 || place < begin()) break;
      places.push_back(place);
      link = entry(place).earlier[order];
    }
  }
}

}  // namespace plait::speculation
