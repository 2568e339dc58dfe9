#include "grammar/automaton.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/units.h"

namespace plait::grammar {
namespace {

using States = std::vector<Automaton::State>;

constexpr int kMaxExploredStates = 20'000;
constexpr int kNoState = -1;

// A breadth-first search backwards from the accepting states. A dead end gets kUnbounded.
std::vector<int> distances_in(const States& states) {
  std::vector<std::vector<int>> sources(states.size());
  std::vector<int> distances(states.size(), kUnbounded);
  std::vector<int> found;
  for (int id = 0; id < std::ssize(states); ++id) {
    for (const Automaton::Edge& edge : states[id].edges) sources[edge.target].push_back(id);
    if (!states[id].accepts) continue;
    distances[id] = 0;
    found.push_back(id);
  }
  for (size_t done = 0; done < found.size(); ++done) {
    const int id = found[done];
    for (const int source : sources[id]) {
      if (distances[source] != kUnbounded) continue;
      distances[source] = distances[id] + 1;
      found.push_back(source);
    }
  }
  return distances;
}

void drop_dead_ends(States& states) {
  const std::vector<int> distances = distances_in(states);
  for (Automaton::State& state : states) {
    std::erase_if(state.edges, [&](const Automaton::Edge& edge) {
      return distances[edge.target] == kUnbounded;
    });
  }
  if (distances[0] == kUnbounded) states.clear();
}

template <class NewTarget>
Automaton::State retargeted(const Automaton::State& state, NewTarget new_target) {
  Automaton::State result{.accepts = state.accepts};
  for (const Automaton::Edge& edge : state.edges) {
    const int target = new_target(edge.target);
    if (result.edges.empty() || result.edges.back().target != target ||
        result.edges.back().last + 1 != edge.first) {
      result.edges.push_back({edge.first, edge.last, target});
    }
    result.edges.back().last = edge.last;
  }
  return result;
}

// Merges states that have the same edges, until none do. Unlike a full DFA minimization, that
// misses equivalent states within long cycles.
States minimized(const States& states, Budget& budget) {
  std::vector<int> equals(states.size());
  std::iota(equals.begin(), equals.end(), 0);
  const auto kept_for = [&](int id) {
    while (equals[id] != id) id = equals[id] = equals[equals[id]];
    return id;
  };
  for (bool merged = true; std::exchange(merged, false);) {
    std::map<Automaton::State, int> seen;
    for (int id = static_cast<int>(states.size()) - 1; id >= 0; --id) {
      if (equals[id] != id) continue;
      budget.spend(1 + std::ssize(states[id].edges));
      const auto target_or_self = [&](int to) {
        return kept_for(to) == id ? kNoState : kept_for(to);
      };
      equals[id] = seen.try_emplace(retargeted(states[id], target_or_self), id).first->second;
      merged |= equals[id] != id;
    }
  }

  std::vector<int> order;
  std::vector<int> new_ids(states.size(), kNoState);
  const auto renumbered = [&](int old_id) {
    const int id = kept_for(old_id);
    if (new_ids[id] == kNoState) {
      new_ids[id] = static_cast<int>(order.size());
      order.push_back(id);
    }
    return new_ids[id];
  };
  renumbered(0);
  States kept;
  while (kept.size() < order.size())
    kept.push_back(retargeted(states[order[kept.size()]], renumbered));
  return kept;
}

}  // namespace

Automaton::Automaton(std::vector<State> states, Budget& budget) {
  drop_dead_ends(states);
  if (!states.empty()) states_ = minimized(states, budget);
}

void Automaton::check_size(size_t states) {
  if (states > kMaxExploredStates) {
    fail("It needs over {} states. Lower its counts and lengths.",
         format_count(kMaxExploredStates));
  }
}

Automaton Automaton::of_lengths(Counts lengths, Budget& budget) {
  const CharacterSet all = CharacterSet::all();
  return explore(0, budget, [&](int length, auto add_edge) {
    const int next = lengths.max == kUnbounded ? std::min(length + 1, lengths.min) : length + 1;
    for (const CharacterRange& range : all.ranges()) {
      if (length < lengths.max) add_edge(range.first, range.last, next);
    }
    return length >= lengths.min;
  });
}

Automaton Automaton::of_texts(std::vector<std::u32string> texts, Budget& budget) {
  std::ranges::sort(texts);
  // A state is a run of texts and the length of their common prefix.
  using Key = std::array<size_t, 3>;
  return explore(Key{0, texts.size(), 0}, budget, [&](const Key& key, auto add_edge) {
    const size_t length = key[2];
    size_t at = key[0];
    budget.spend(static_cast<std::int64_t>(key[1] - at));
    while (at < key[1] && texts[at].size() == length) ++at;
    const bool accepts = at > key[0];
    while (at < key[1]) {
      const size_t first = at;
      const char32_t character = texts[at][length];
      while (at < key[1] && texts[at][length] == character) ++at;
      add_edge(character, character, Key{first, at, length + 1});
    }
    return accepts;
  });
}

Automaton Automaton::intersect(const Automaton& other, Budget& budget) const {
  return other.empty() ? other : product(other, true, budget);
}

Automaton Automaton::subtract(const Automaton& other, Budget& budget) const {
  return other.empty() ? *this : product(other, false, budget);
}

// The product construction: a state is a pair of states, of which the second may be missing.
Automaton Automaton::product(const Automaton& other, bool other_must_accept, Budget& budget) const {
  if (empty()) return *this;
  const State fallen_off;
  using Key = std::pair<int, int>;
  return explore(Key{0, 0}, budget, [&](const Key& key, auto add_edge) {
    const State& ours = states_[key.first];
    const State& theirs = key.second == kNoState ? fallen_off : other.states_[key.second];
    budget.spend(std::ssize(ours.edges) + std::ssize(theirs.edges));
    auto their = theirs.edges.begin();
    for (const Edge& edge : ours.edges) {
      for (char32_t first = edge.first; first <= edge.last;) {
        while (their != theirs.edges.end() && their->last < first) ++their;
        const bool is_in_both = their != theirs.edges.end() && their->first <= first;
        char32_t last = edge.last;
        if (their != theirs.edges.end())
          last = std::min<char32_t>(last, is_in_both ? their->last : their->first - 1);
        if (is_in_both || !other_must_accept) {
          add_edge(first, last, Key{edge.target, is_in_both ? their->target : kNoState});
        }
        first = last + 1;
      }
    }
    return ours.accepts && theirs.accepts == other_must_accept;
  });
}

std::vector<int> Automaton::distances_to_accept() const { return distances_in(states_); }

int Automaton::next(int state, char32_t character) const {
  const std::vector<Edge>& edges = states_[state].edges;
  const auto edge = std::ranges::lower_bound(edges, character, {}, &Edge::last);
  return edge == edges.end() || edge->first > character ? kNoState : edge->target;
}

bool Automaton::takes_anything_from(int state) const {
  static const CharacterSet all = CharacterSet::all();
  return states_[state].accepts &&
         std::ranges::equal(states_[state].edges, all.ranges(),
                            [&](const Edge& edge, const CharacterRange& range) {
                              return edge == Edge{range.first, range.last, state};
                            });
}

bool Automaton::accepts(std::u32string_view text) const {
  int state = empty() ? kNoState : 0;
  for (size_t at = 0; at < text.size() && state != kNoState; ++at) state = next(state, text[at]);
  return state != kNoState && states_[state].accepts;
}

}  // namespace plait::grammar
