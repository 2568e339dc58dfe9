// Immutable sets of Earley items, hash-consed: equal sets have one id.
#pragma once
#include <compare>
#include <cstdint>
#include <span>
#include <vector>

#include "grammar/network.h"

namespace plait::grammar {

using SetId = std::int32_t;
inline constexpr SetId kEmptySet = 0;

// A place in a rule. In place of Earley's origin, it names the set of items with which parsing goes
// on when the rule returns. Those sets make a graph-structured stack.
struct Item {
  NodeId node;
  SetId callers;
  std::int32_t count;  // How often a counted repetition has run, or what guards have noted.

  auto operator<=>(const Item&) const = default;

  std::uint64_t hash(std::uint64_t seed = 0) const {
    for (const std::int32_t part : {node, callers, count}) {
      seed = (seed ^ static_cast<std::uint32_t>(part)) * 0x9E3779B97F4A7C15;
      seed ^= seed >> 32;
    }
    return seed;
  }
};

class ItemSets {
 public:
  ItemSets() { intern({}); }

  SetId size() const { return static_cast<SetId>(starts_.size()) - 1; }
  // The span is valid until a set is added.
  std::span<const Item> operator[](SetId id) const {
    return {items_.data() + starts_[id], items_.data() + starts_[id + 1]};
  }

  SetId intern(std::span<const Item> items);  // They must be sorted.
  // Gives the id size(), which intern() never gives. It is for sets that refer to each other.
  SetId add_unique(std::span<const Item> items);

  // Counts the items of `root` and of the sets that it reaches.
  std::int64_t reachable_items(SetId root);
  // Keeps only what the roots reach, in the same order, and gives the roots their new ids.
  void collect_garbage(std::span<SetId> roots);

  std::int64_t memory_bytes() const;

 private:
  SetId& slot_for(std::span<const Item> items);
  SetId append(std::span<const Item> items, bool is_interned);
  void rebuild_index();
  std::vector<SetId> reachable_sets(std::span<const SetId> roots);

  std::vector<Item> items_;
  std::vector<std::int32_t> starts_ = {0};
  std::vector<bool> is_interned_;
  std::vector<SetId> index_;     // An open-addressing hash table, at most half full.
  std::vector<bool> is_marked_;  // All false between calls.
};

}  // namespace plait::grammar
