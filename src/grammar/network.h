// A compiled grammar: a recursive transition network over bytes (Woods, 1970).
#pragma once
#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "grammar/counts.h"

namespace plait::grammar {

using NodeId = std::int32_t;

// Each rule is a nondeterministic automaton, named by its first node, that ends at kReturnNode.
// Every node lies on the way to some complete text, so a parser never enters a dead end.
struct Network {
  static constexpr NodeId kAcceptNode = 0;  // The root rule returns here.
  static constexpr NodeId kReturnNode = 1;

  // An edge reads one byte of a range.
  struct Edge {
    std::uint8_t first;
    std::uint8_t last;
    NodeId target;
  };

  // A link reads nothing.
  struct Link {
    enum class Kind : std::uint8_t {
      jump,    // Goes to `target`. Tail calls are jumps, so right recursion needs no stack.
      call,    // Runs the rule that starts at the node `value`, and then goes to `target`.
      repeat,  // Runs the rule at `target` as often as repeats[value] says, and then returns.
      count,   // Adds one to the item's count, which may reach `value`, and goes to `target`.
      guard,   // Goes to `target` if the item's count passes guards[value].
      mark,    // Goes to `target`, and stays in the state: an array of unique items begins.
    };

    Kind kind;
    NodeId target;
    std::int32_t value;
  };

  // It passes a count whose bits under `mask` lie in a range, and then adds to it.
  struct Guard {
    std::int32_t mask = 0;
    std::int32_t low = 0;
    std::int32_t high = 0;
    std::int32_t addend = 0;
  };

  struct Offsets {
    std::int32_t edge = 0;
    std::int32_t link = 0;
  };

  int nodes() const { return static_cast<int>(offsets.size()) - 1; }
  std::span<const Edge> edges_of(NodeId node) const {
    return {edges.data() + offsets[node].edge, edges.data() + offsets[node + 1].edge};
  }
  std::span<const Link> links_of(NodeId node) const {
    return {links.data() + offsets[node].link, links.data() + offsets[node + 1].link};
  }
  // Gives null unless the node is a counted repetition, whose only link is then the repeat.
  const Counts* repeat_at(NodeId node) const {
    const std::span<const Link> own = links_of(node);
    return !own.empty() && own[0].kind == Link::Kind::repeat ? &repeats[own[0].value] : nullptr;
  }
  bool is_marked(NodeId node) const {
    const std::span<const Link> own = links_of(node);
    return !own.empty() && own[0].kind == Link::Kind::mark;
  }
  std::int64_t memory_bytes() const {
    return static_cast<std::int64_t>(
        sizeof(Network) + offsets.capacity() * sizeof(Offsets) + edges.capacity() * sizeof(Edge) +
        links.capacity() * sizeof(Link) + repeats.capacity() * sizeof(Counts) +
        guards.capacity() * sizeof(Guard));
  }

  NodeId root = 0;
  std::vector<Offsets> offsets;  // Where each node's edges and links start, and where all end.
  std::vector<Edge> edges;
  std::vector<Link> links;
  std::vector<Counts> repeats;
  std::vector<Guard> guards;
  // No edge tells two bytes of one class apart. The classes are consecutive ranges of bytes.
  std::array<std::uint8_t, 256> byte_class{};
};

}  // namespace plait::grammar
