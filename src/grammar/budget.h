// Bounds the time that one constraint's translation can take, and charges its request for the
// memory.
#pragma once
#include <cstdint>

#include "base/error.h"
#include "base/memory_ledger.h"

namespace plait::grammar {

// It counts work, not time, so that a constraint is accepted or refused alike on every machine. A
// unit is about one edge of an automaton.
class Budget {
 public:
  Budget() = default;
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget() { WorkingMemory::give_back(bytes_); }

  void spend(std::int64_t units) {
    if ((left_ -= units) < 0) fail("It is too complex to compile. Simplify it.");
    hold(kBytesPerUnit * static_cast<size_t>(units));
  }
  // The bytes count until the translation ends. Throws MemoryShortage.
  void hold(size_t bytes) {
    WorkingMemory::take(bytes);
    bytes_ += bytes;
  }

 private:
  static constexpr size_t kBytesPerUnit = 4;  // This is an estimate: most work keeps nothing.

  std::int64_t left_ = 4'000'000;
  size_t bytes_ = 0;
};

}  // namespace plait::grammar
