#include "grammar/mask_cache.h"

#include <algorithm>
#include <tuple>

#include "base/units.h"
#include "grammar/compiler.h"
#include "grammar/matcher.h"

namespace plait::grammar {
namespace {

// The plan gives each sample room for a state of this size. JSON needs a few dozen items.
constexpr std::int64_t kSmallStateItems = 256;
constexpr std::int64_t kBytesPerItem = 32;

}  // namespace

std::int64_t MaskCache::max_bytes_for(int vocabulary) {
  return 3 * kMiB + std::int64_t{48} * vocabulary;
}

// A table that grows is there twice for a moment. A sample holds one mask, and the step a copy.
std::int64_t MaskCache::planned_bytes(int vocabulary, int samples) {
  return 2 * max_bytes_for(vocabulary) + EarleyClosure::kMaxScratchBytes +
         samples * (vocabulary / 4 + kSmallStateItems * kBytesPerItem);
}

MaskCache::Entry& MaskCache::join(const Grammar& grammar, Matcher& matcher) {
  auto found = entries_.find(grammar.serial());
  if (found == entries_.end()) {
    found = entries_.emplace(grammar.serial(), Entry{{grammar.network(), closure_}}).first;
  }
  found->second.matchers.push_back(&matcher);
  return found->second;
}

void MaskCache::leave(Entry& entry, Matcher& matcher) {
  std::erase(entry.matchers, &matcher);
  recount(entry);
}

void MaskCache::recount(Entry& entry) {
  const std::int64_t bytes = entry.parser.memory_bytes() + entry.mask_bytes;
  bytes_ += bytes - std::exchange(entry.bytes, bytes);
}

// When live states alone pass the limit, some garbage is let pile up, or collecting would be all
// that gets done.
void MaskCache::note_use(Entry& entry) {
  entry.last_use = ++clock_;
  recount(entry);
  if (bytes_ > std::max(max_bytes_, live_bytes_ + live_bytes_ / 2)) make_room();
}

// A grammar that fills half of the cache goes first, so that it cannot push the others out. The
// rest go in LRU order.
void MaskCache::make_room() {
  std::vector<std::tuple<bool, std::int64_t, std::uint64_t>> order;
  for (const auto& [serial, entry] : entries_) {
    order.emplace_back(entry.bytes <= max_bytes_ / 2, entry.last_use, serial);
  }
  std::ranges::sort(order);
  for (const auto& [is_small, last_use, serial] : order) {
    if (bytes_ <= max_bytes_ / 4 * 3) break;
    Entry& entry = entries_.at(serial);
    if (entry.matchers.empty()) {
      bytes_ -= entry.bytes;
      entries_.erase(serial);
    } else {
      collect_garbage(entry);
    }
  }
  live_bytes_ = bytes_ > max_bytes_ / 4 * 3 ? bytes_ : 0;
}

void MaskCache::collect_garbage(Entry& entry) {
  std::vector<StateId*> roots;
  for (Matcher* matcher : entry.matchers) matcher->list_roots(roots);
  entry.masks = decltype(entry.masks)();
  entry.mask_bytes = 0;
  entry.parser.collect_garbage(roots);
  recount(entry);
}

// Of the matchers that were asked for a mask since the last call, the one that has waited longest
// always keeps its state, so that it gets its mask however little room there is.
void MaskCache::trim() {
  const std::int64_t since = std::exchange(last_trim_, ++clock_);
  if (live_bytes_ == 0) return;
  std::vector<Matcher*> large;
  for (const auto& [serial, entry] : entries_) {
    for (Matcher* matcher : entry.matchers) {
      if (matcher->state_items_ > kSmallStateItems) large.push_back(matcher);
    }
  }
  std::ranges::sort(large, {}, [&](const Matcher* matcher) {
    return std::pair(matcher->last_asked_ < since, matcher->waiting_since_);
  });
  std::int64_t room = max_bytes_ / 2;
  bool has_dropped = false;
  for (Matcher* matcher : large) {
    room -= matcher->state_items_ * kBytesPerItem;
    if (room < 0 && matcher != large[0]) has_dropped |= matcher->drop_state();
  }
  if (has_dropped || bytes_ > max_bytes_) make_room();
}

}  // namespace plait::grammar
