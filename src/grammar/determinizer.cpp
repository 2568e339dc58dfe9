#include "grammar/determinizer.h"

#include <algorithm>
#include <map>
#include <optional>

namespace plait::grammar {
namespace {

Expression any_text() {
  return {.kind = Expression::Kind::repetition,
          .parts = {{Expression::Kind::characters, CharacterSet::all()}},
          .counts = {0, kUnbounded}};
}

// What matters of the text so far: whether it is empty, and the state of each lookbehind's DFA,
// which is -1 once that has died.
struct Past {
  bool is_empty = true;
  std::vector<int> states;

  auto operator<=>(const Past&) const = default;
};

// Each is a DFA for the texts that end as it says.
class Lookbehinds {
 public:
  Lookbehinds(const Expression& regex, Budget& budget) { collect(regex, budget); }

  Past start() const {
    Past past;
    for (const Automaton& automaton : automata_) past.states.push_back(automaton.empty() ? -1 : 0);
    return past;
  }

  Past after(Past past, char32_t character) const {
    past.is_empty = false;
    for (size_t index = 0; index < automata_.size(); ++index) {
      int& state = past.states[index];
      if (state >= 0) state = automata_[index].next(state, character);
    }
    return past;
  }

  const Automaton::State& state_of(size_t index, const Past& past) const {
    return past.states[index] < 0 ? dead_ : automata_[index].states()[past.states[index]];
  }

  bool holds(const Expression& behind, const Past& past) const {
    return state_of(indices_.at(&behind), past).accepts ==
           (behind.kind == Expression::Kind::lookbehind);
  }

 private:
  void collect(const Expression& expression, Budget& budget) {
    if (!expression.looks_behind()) {
      for (const Expression& part : expression.parts) collect(part, budget);
      return;
    }
    indices_[&expression] = automata_.size();
    automata_.push_back(determinize(
        {.kind = Expression::Kind::sequence, .parts = {any_text(), expression.parts[0]}},
        Match::whole, budget));
  }

  std::vector<Automaton> automata_;
  std::map<const Expression*, size_t> indices_;
  const Automaton::State dead_{};
};

// Makes an NFA by Thompson's construction, and a DFA from it by the subset construction.
//
// A lookahead is a DFA of its own, for the rest of the text. A thread that passes it carries that
// DFA's state along, dies with it, and accepts only if it does.
class Determinizer {
 public:
  Determinizer(const Expression& regex, Match match, const Lookbehinds& lookbehinds, Budget& budget)
      : budget_(budget), lookbehinds_(lookbehinds) {
    const Expression anything = any_text();
    add_node({});  // kAccepted
    if (match != Match::whole) matched_ = add(anything, kAccepted);
    start_ = add(regex, matched_.value_or(kAccepted));
    if (match == Match::anywhere) start_ = add(anything, start_);
    visits_.resize(nodes_.size());
  }

  // A lookahead's text has a past, since it may begin in the middle of the whole.
  Automaton automaton(const Past& past) {
    using Key = std::pair<std::vector<int>, Past>;  // A state has a set of threads.
    const Key start{closure({start_}, past, false), past};
    return Automaton::explore(start, budget_, [&](const Key& key, auto add_edge) {
      const std::vector<char32_t> cuts = cuts_in(key.first, key.second);
      for (size_t cut = 1; cut < cuts.size(); ++cut) {
        std::vector<int> next = after(key.first, cuts[cut - 1]);
        if (next.empty()) continue;
        budget_.spend(std::ssize(key.second.states));
        const Past longer = lookbehinds_.after(key.second, cuts[cut - 1]);
        add_edge(cuts[cut - 1], cuts[cut] - 1,
                 Key{closure(std::move(next), longer, false), longer});
      }
      return std::ranges::any_of(closure(key.first, key.second, true),
                                 [&](int thread) { return accepts(thread); });
    });
  }

 private:
  static constexpr int kAccepted = 0;

  struct Node {
    Expression::Kind kind = Expression::Kind::choice;
    CharacterSet characters;
    std::vector<int> next;
    const Expression* lookaround = nullptr;
  };
  // The lookaheads that are under way: for each, an index into lookaheads_ and a state. Sorted.
  using Pending = std::vector<std::pair<int, int>>;
  // A thread with nothing pending has its node's id, and the others have the ids after those.
  using Thread = std::pair<int, Pending>;

  int add_node(Node node) {
    budget_.spend(32 + std::ssize(node.characters.ranges()));
    nodes_.push_back(std::move(node));
    return static_cast<int>(nodes_.size()) - 1;
  }

  // Gives the node from which `expression` leads to `next`.
  int add(const Expression& expression, int next) {
    budget_.spend(1);
    if (expression.kind == Expression::Kind::sequence) {
      for (auto part = expression.parts.rbegin(); part != expression.parts.rend(); ++part) {
        next = add(*part, next);
      }
      return next;
    }
    if (expression.kind == Expression::Kind::repetition) {
      return add_repetition(expression.parts[0], expression.counts, next);
    }
    if (expression.kind != Expression::Kind::choice) {
      const Expression* lookaround = expression.parts.empty() ? nullptr : &expression;
      return add_node({expression.kind, expression.characters, {next}, lookaround});
    }
    Node choice;
    for (const Expression& part : expression.parts) choice.next.push_back(add(part, next));
    return add_node(std::move(choice));
  }

  int add_repetition(const Expression& part, Counts counts, int next) {
    int entry = next;
    if (counts.max == kUnbounded) {
      entry = add_node({});
      const int body = add(part, entry);
      nodes_[entry].next = {body, next};
    } else {
      for (int count = counts.min; count < counts.max; ++count) {
        entry = add_node({.next = {add(part, entry), next}});
      }
    }
    for (int count = 0; count < counts.min; ++count) entry = add(part, entry);
    return entry;
  }

  int node_of(int thread) const {
    return thread < std::ssize(nodes_) ? thread : threads_[thread - nodes_.size()]->first;
  }
  const Pending& pending_of(int thread) const {
    return thread < std::ssize(nodes_) ? nothing_ : threads_[thread - nodes_.size()]->second;
  }
  const Automaton::State& state_of(std::pair<int, int> lookahead) const {
    return lookaheads_[lookahead.first].states()[lookahead.second];
  }

  int thread_at(int node, Pending pending) {
    std::erase_if(pending, [&](std::pair<int, int> lookahead) {
      return lookaheads_[lookahead.first].takes_anything_from(lookahead.second);
    });
    if (pending.empty()) return node;
    budget_.spend(2 * std::ssize(pending));
    std::ranges::sort(pending);
    pending.erase(std::unique(pending.begin(), pending.end()), pending.end());
    const auto [entry, is_new] =
        thread_ids_.try_emplace({node, std::move(pending)}, static_cast<int>(visits_.size()));
    if (is_new) {
      budget_.spend(24);
      threads_.push_back(&entry->first);
      visits_.push_back(0);
    }
    return entry->second;
  }

  int lookahead_for(const Expression& ahead, const Past& past) {
    budget_.spend(std::ssize(past.states));
    const auto [entry, is_new] =
        lookahead_ids_.try_emplace({&ahead, past}, static_cast<int>(lookaheads_.size()));
    if (is_new) {
      const Automaton found =
          Determinizer(ahead.parts[0], Match::at_start, lookbehinds_, budget_).automaton(past);
      lookaheads_.push_back(ahead.kind == Expression::Kind::lookahead
                                ? found
                                : Automaton::of_lengths({}, budget_).subtract(found, budget_));
    }
    return entry->second;
  }

  bool accepts(int thread) const {
    return node_of(thread) == kAccepted &&
           std::ranges::all_of(pending_of(thread),
                               [&](auto lookahead) { return state_of(lookahead).accepts; });
  }

  // Gives the epsilon closure, sorted, without the threads that only lead on to others.
  std::vector<int> closure(std::vector<int> open, const Past& past, bool at_end) {
    ++visit_;
    std::vector<int> resting;
    while (!open.empty()) {
      const int id = open.back();
      open.pop_back();
      budget_.spend(1);
      if (std::exchange(visits_[id], visit_) == visit_) continue;
      // After a match, nothing else matters.
      if (id == matched_) return {kAccepted, nodes_[id].next[0]};
      const Node& node = nodes_[node_of(id)];
      if (node_of(id) == kAccepted || node.kind == Expression::Kind::characters ||
          (node.kind == Expression::Kind::at_end && !at_end)) {
        resting.push_back(id);
      } else if (node.lookaround != nullptr && node.lookaround->looks_ahead()) {
        Pending pending = pending_of(id);
        pending.emplace_back(lookahead_for(*node.lookaround, past), 0);
        if (lookaheads_[pending.back().first].empty()) continue;
        open.push_back(thread_at(node.next[0], std::move(pending)));
      } else if (node.lookaround != nullptr
                     ? lookbehinds_.holds(*node.lookaround, past)
                     : node.kind != Expression::Kind::at_start || past.is_empty) {
        for (const int next : node.next) open.push_back(thread_at(next, pending_of(id)));
      }
    }
    std::ranges::sort(resting);
    return resting;
  }

  // Gives the characters at which a range starts or ends. Between two of them, all characters lead
  // to the same threads.
  std::vector<char32_t> cuts_in(const std::vector<int>& threads, const Past& past) {
    std::vector<char32_t> cuts;
    const auto cut_at = [&](const auto& ranges) {
      budget_.spend(std::ssize(ranges));
      for (const auto& range : ranges) cuts.insert(cuts.end(), {range.first, range.last + 1});
    };
    for (const int thread : threads) {
      cut_at(nodes_[node_of(thread)].characters.ranges());
      for (const auto& lookahead : pending_of(thread)) cut_at(state_of(lookahead).edges);
    }
    for (size_t index = 0; index < past.states.size(); ++index) {
      cut_at(lookbehinds_.state_of(index, past).edges);
    }
    std::ranges::sort(cuts);
    cuts.erase(std::unique(cuts.begin(), cuts.end()), cuts.end());
    return cuts;
  }

  std::vector<int> after(const std::vector<int>& threads, char32_t character) {
    budget_.spend(std::ssize(threads));
    std::vector<int> next;
    for (const int thread : threads) {
      const Node& node = nodes_[node_of(thread)];
      if (!node.characters.contains(character)) continue;
      Pending pending = pending_of(thread);
      bool lives = true;
      for (auto& [index, state] : pending) {
        state = lookaheads_[index].next(state, character);
        lives = lives && state >= 0;
      }
      if (lives) next.push_back(thread_at(node.next[0], std::move(pending)));
    }
    return next;
  }

  Budget& budget_;
  const Lookbehinds& lookbehinds_;
  std::vector<Node> nodes_;
  int start_ = 0;
  std::optional<int> matched_;  // A search loops here once it has found the regex.
  std::vector<int> visits_;     // For each thread, this is the last closure that met it.
  int visit_ = 0;

  std::vector<Automaton> lookaheads_;
  std::map<std::pair<const Expression*, Past>, int> lookahead_ids_;
  std::map<Thread, int> thread_ids_;
  std::vector<const Thread*> threads_;
  const Pending nothing_;
};

}  // namespace

Automaton determinize(const Expression& regex, Match match, Budget& budget) {
  const Lookbehinds lookbehinds(regex, budget);
  return Determinizer(regex, match, lookbehinds, budget).automaton(lookbehinds.start());
}

}  // namespace plait::grammar
