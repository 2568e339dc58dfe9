#include "text/automaton.h"

#include <algorithm>
#include <numeric>

namespace plait::text {

// Once the strings are sorted, those that pass through a node are consecutive. Nodes are made
// breadth first, so the shallower ones that a fallback needs are complete by then.
Automaton::Automaton(std::span<const std::string> strings) : nodes_(1) {
  std::vector<std::int32_t> order(strings.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](std::int32_t a, std::int32_t b) { return strings[a] < strings[b]; });

  std::vector<std::span<const std::int32_t>> passing = {order};
  for (State parent = kStart; parent < std::ssize(nodes_); ++parent) {
    const std::int32_t at = nodes_[parent].depth;
    nodes_[parent].first_child = static_cast<State>(nodes_.size());
    auto rest = passing[parent];
    while (!rest.empty() && std::ssize(strings[rest.front()]) == at) rest = rest.subspan(1);

    while (!rest.empty()) {
      const std::string& shortest = strings[rest.front()];
      const char byte = shortest[at];
      std::size_t count = 1;
      while (count < rest.size() && strings[rest[count]][at] == byte) ++count;

      Node node{.depth = at + 1, .byte = static_cast<unsigned char>(byte)};
      if (parent == kStart) {
        from_start_[node.byte] = static_cast<State>(nodes_.size());
      } else {
        node.fallback = next(nodes_[parent].fallback, byte);
      }
      const bool complete = std::ssize(shortest) == node.depth;
      node.match = complete ? Match{node.depth, rest.front()} : nodes_[node.fallback].match;
      nodes_.push_back(node);
      ++nodes_[parent].children;
      passing.push_back(rest.first(count));
      rest = rest.subspan(count);
    }
  }
  nodes_.shrink_to_fit();
}

Automaton::State Automaton::child(State parent, unsigned char byte) const {
  const auto children =
      std::span(nodes_).subspan(nodes_[parent].first_child, nodes_[parent].children);
  const auto found = std::ranges::lower_bound(children, byte, {}, &Node::byte);
  if (found == children.end() || found->byte != byte) return kStart;
  return static_cast<State>(&*found - nodes_.data());
}

std::int64_t Automaton::memory_bytes() const {
  return static_cast<std::int64_t>(sizeof(*this) + nodes_.size() * sizeof(Node));
}

}  // namespace plait::text
