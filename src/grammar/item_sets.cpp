#include "grammar/item_sets.h"

#include <algorithm>
#include <bit>

namespace plait::grammar {
namespace {

constexpr SetId kFreeSlot = -1;

}  // namespace

SetId& ItemSets::slot_for(std::span<const Item> items) {
  std::uint64_t hash = 0;
  for (const Item& item : items) hash = item.hash(hash);
  for (;; ++hash) {
    SetId& slot = index_[hash & (index_.size() - 1)];
    if (slot == kFreeSlot || std::ranges::equal((*this)[slot], items)) return slot;
  }
}

void ItemSets::rebuild_index() {
  index_ = std::vector<SetId>(std::bit_ceil(2 * starts_.size() + 16), kFreeSlot);
  for (SetId id = 0; id < size(); ++id) {
    if (is_interned_[id]) slot_for((*this)[id]) = id;
  }
}

SetId ItemSets::append(std::span<const Item> items, bool is_interned) {
  items_.insert(items_.end(), items.begin(), items.end());
  starts_.push_back(static_cast<std::int32_t>(items_.size()));
  is_interned_.push_back(is_interned);
  return size() - 1;
}

SetId ItemSets::intern(std::span<const Item> items) {
  if (2 * starts_.size() > index_.size()) rebuild_index();
  SetId& slot = slot_for(items);
  if (slot == kFreeSlot) slot = append(items, true);
  return slot;
}

SetId ItemSets::add_unique(std::span<const Item> items) { return append(items, false); }

std::vector<SetId> ItemSets::reachable_sets(std::span<const SetId> roots) {
  is_marked_.resize(size());
  std::vector<SetId> found;
  const auto reach = [&](SetId id) {
    if (is_marked_[id]) return;
    is_marked_[id] = true;
    found.push_back(id);
  };
  reach(kEmptySet);
  for (const SetId root : roots) reach(root);
  for (size_t done = 0; done < found.size(); ++done) {
    for (const Item& item : (*this)[found[done]]) reach(item.callers);
  }
  for (const SetId id : found) is_marked_[id] = false;
  return found;
}

std::int64_t ItemSets::reachable_items(SetId root) {
  std::int64_t count = 0;
  for (const SetId id : reachable_sets({&root, 1})) count += std::ssize((*this)[id]);
  return count;
}

// Since ids keep their order, the items of each set stay sorted.
void ItemSets::collect_garbage(std::span<SetId> roots) {
  std::vector<SetId> kept = reachable_sets(roots);
  std::ranges::sort(kept);
  std::vector<SetId> new_ids(size());
  for (SetId id = 0; id < std::ssize(kept); ++id) new_ids[kept[id]] = id;

  ItemSets compact;
  for (const SetId id : std::span(kept).subspan(1)) compact.append((*this)[id], is_interned_[id]);
  for (Item& item : compact.items_) item.callers = new_ids[item.callers];
  for (SetId& root : roots) root = new_ids[root];
  compact.items_.shrink_to_fit();
  *this = std::move(compact);
  rebuild_index();
}

std::int64_t ItemSets::memory_bytes() const {
  return static_cast<std::int64_t>(items_.capacity() * sizeof(Item) +
                                   (starts_.capacity() + index_.capacity()) * sizeof(SetId) +
                                   (is_interned_.capacity() + is_marked_.capacity()) / 8);
}

}  // namespace plait::grammar
