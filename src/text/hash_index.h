// A hash table of positions in an array that the caller keeps, so it costs 8 bytes an entry.
#pragma once
#include <cstddef>
#include <cstdint>
#include <vector>

namespace plait::text {

class HashIndex {
 public:
  static constexpr std::int32_t kAbsent = -1;

  explicit HashIndex(std::size_t max_entries = 0) : slots_(2 * max_entries + 1, kAbsent) {}

  // `is_wanted(position)` tells whether the entry there has the key that gave `hash`.
  template <class IsWanted>
  std::int32_t find(std::uint64_t hash, IsWanted is_wanted) const {
    return slots_[slot_of(hash, is_wanted)];
  }

  // Replaces any entry with the same key.
  template <class IsWanted>
  void put(std::uint64_t hash, IsWanted is_wanted, std::int32_t position) {
    slots_[slot_of(hash, is_wanted)] = position;
  }

  std::int64_t memory_bytes() const { return std::ssize(slots_) * 4; }

 private:
  template <class IsWanted>
  std::size_t slot_of(std::uint64_t hash, IsWanted is_wanted) const {
    // The table's address differs from run to run, so a file cannot aim its keys at one slot.
    hash = (hash ^ reinterpret_cast<std::uintptr_t>(slots_.data())) * 0x9E3779B97F4A7C15;
    hash = (hash ^ hash >> 32) * 0x9E3779B97F4A7C15;
    std::size_t slot = (hash >> 32) * slots_.size() >> 32;
    while (slots_[slot] != kAbsent && !is_wanted(slots_[slot])) {
      if (++slot == slots_.size()) slot = 0;
    }
    return slot;
  }

  std::vector<std::int32_t> slots_;
};

}  // namespace plait::text
