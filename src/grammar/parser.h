// An Earley parser as a lazily built deterministic automaton over bytes.
//
// A state is a hash-consed Earley set, with its whole stack. Each transition is computed when it is
// first taken, and is a table look-up from then on, as in the lazy DFA of RE2. Everything here is a
// cache: what a state stands for, and its weight, depend only on the grammar and the text.
#pragma once
#include <cstdint>
#include <span>
#include <vector>

#include "grammar/earley.h"
#include "grammar/item_sets.h"
#include "grammar/network.h"

namespace plait::grammar {

// A real state is the positive offset of its row in the table.
using StateId = std::int32_t;
inline constexpr StateId kUnknownState = 0;
inline constexpr StateId kDeadState = -1;      // No text of the grammar goes on that way.
inline constexpr StateId kOverflowState = -2;  // The step passes a limit of EarleyClosure.

// Work is counted in units of about one step through the token trie: a few nanoseconds. It decides
// when a mask is ready, and never what the mask is.
using Work = std::int64_t;

// It is for one thread at a time. Calls lower `work_left`, perhaps below zero.
class Parser {
 public:
  // Both must outlive every call.
  Parser(const Network& network, EarleyClosure& closure);

  StateId start(Work& work_left);
  StateId next(StateId state, std::uint8_t byte, Work& work_left) {
    const StateId known = table_[state + columns_[byte]];
    return known != kUnknownState ? known : compute_next(state, byte, work_left);
  }
  // The last byte of those from `byte` on that the grammar cannot tell apart.
  int end_of_class(int byte) const { return class_ends_[byte]; }

  bool accepts(StateId state) const;
  bool can_read(StateId state) const;
  bool is_marked(StateId state) const;
  // How costly it is to reach the state from the one before, in units of 256 Earley steps.
  int weight(StateId state) const { return table_[state + kWeightColumn]; }
  std::int64_t reachable_items(StateId state) { return sets_.reachable_items(set_of(state)); }

  // Forgets all transitions, and all states but the roots, which get new ids.
  void collect_garbage(std::span<StateId* const> roots);
  std::int64_t memory_bytes() const;

 private:
  static constexpr int kSetColumn = 0;
  static constexpr int kWeightColumn = 1;
  static constexpr int kFirstClassColumn = 2;

  SetId set_of(StateId state) const { return table_[state + kSetColumn]; }
  StateId compute_next(StateId state, std::uint8_t byte, Work& work_left);
  StateId close(std::span<const Item> kernel, int steps, Work& work_left);
  StateId state_of(SetId set);

  const Network& network_;
  EarleyClosure& closure_;
  std::array<std::uint16_t, 256> columns_{};
  std::array<std::uint8_t, 256> class_ends_{};
  ItemSets sets_;
  std::vector<StateId> states_;            // The index is the set. Most sets have no state.
  std::vector<std::int32_t> table_ = {0};  // Nothing starts at the offset of kUnknownState.
  std::vector<Item> kernel_;
  StateId start_ = kUnknownState;
};

}  // namespace plait::grammar
