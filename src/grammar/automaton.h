// Deterministic finite automata (DFAs) over characters. Unlike grammars, they can be intersected
// and subtracted, which is how a string comes to meet several keywords at once.
#pragma once
#include <map>
#include <string>
#include <vector>

#include "grammar/budget.h"
#include "grammar/characters.h"
#include "grammar/counts.h"

namespace plait::grammar {

// The first state is the start. Every state is on the way to some accepted text, so an automaton
// that accepts nothing has none. Making one throws an Error if it would be too large.
class Automaton {
 public:
  struct Edge {
    char32_t first;
    char32_t last;
    int target;

    auto operator<=>(const Edge&) const = default;
  };
  struct State {
    bool accepts = false;
    std::vector<Edge> edges;  // They are sorted by character.

    auto operator<=>(const State&) const = default;
  };

  // Builds the states that can be reached from `start`, each known by a key. `visit(key, add_edge)`
  // calls `add_edge(first, last, next_key)` for rising ranges, and says whether the state accepts.
  template <class Key, class Visit>
  static Automaton explore(Key start, Budget& budget, Visit visit);

  static Automaton of_lengths(Counts lengths, Budget& budget);
  static Automaton of_texts(std::vector<std::u32string> texts, Budget& budget);

  Automaton intersect(const Automaton& other, Budget& budget) const;
  Automaton subtract(const Automaton& other, Budget& budget) const;

  const std::vector<State>& states() const { return states_; }
  bool empty() const { return states_.empty(); }
  bool accepts(std::u32string_view text) const;
  int next(int state, char32_t character) const;  // Gives -1 if there is no edge.
  bool takes_anything_from(int state) const;
  // Gives the fewest characters that lead from each state to one that accepts.
  std::vector<int> distances_to_accept() const;

 private:
  Automaton(std::vector<State> states, Budget& budget);
  Automaton product(const Automaton& other, bool other_must_accept, Budget& budget) const;
  static void check_size(size_t states);

  std::vector<State> states_;
};

template <class Key, class Visit>
Automaton Automaton::explore(Key start, Budget& budget, Visit visit) {
  std::map<Key, int> ids;
  std::vector<const Key*> keys = {&ids.emplace(std::move(start), 0).first->first};
  std::vector<State> states;
  while (states.size() < keys.size()) {
    check_size(keys.size());
    State state;
    const Key& key = *keys[states.size()];
    state.accepts = visit(key, [&](char32_t first, char32_t last, Key next) {
      budget.spend(1);
      const auto [entry, is_new] = ids.try_emplace(std::move(next), static_cast<int>(ids.size()));
      if (is_new) keys.push_back(&entry->first);
      state.edges.push_back({first, last, entry->second});
    });
    states.push_back(std::move(state));
  }
  return {std::move(states), budget};
}

}  // namespace plait::grammar
