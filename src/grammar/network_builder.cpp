#include "grammar/network_builder.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/units.h"

namespace plait::grammar {
namespace {

constexpr int kMaxArcs = 500'000;
constexpr size_t kBytesPerArc = 56;  // It covers the tables of prune() and pack() too.
constexpr NodeId kNoNode = -1;

void check_network_size(std::int64_t size) {
  if (size < kMaxArcs) return;
  fail("It makes a grammar of over {} transitions. Simplify it.", format_count(kMaxArcs));
}

std::array<std::uint8_t, 256> byte_classes_of(std::span<const Network::Edge> edges) {
  std::array<bool, 257> starts_class{};
  for (const Network::Edge& edge : edges) {
    starts_class[edge.first] = starts_class[edge.last + 1] = true;
  }
  std::array<std::uint8_t, 256> classes{};
  for (int byte = 1; byte < 256; ++byte) {
    classes[byte] = static_cast<std::uint8_t>(classes[byte - 1] + (starts_class[byte] ? 1 : 0));
  }
  return classes;
}

}  // namespace

NodeId NetworkBuilder::add_node() {
  check_network_size(nodes_);
  return nodes_++;
}

void NetworkBuilder::add_arc(const Arc& arc) {
  check_network_size(std::ssize(arcs_));
  budget_.hold(kBytesPerArc);
  arcs_.push_back(arc);
}

void NetworkBuilder::add_edge(NodeId from, int first_byte, int last_byte, NodeId target) {
  add_arc({from, target, 0, Kind::jump, true, static_cast<std::uint8_t>(first_byte),
           static_cast<std::uint8_t>(last_byte)});
}

void NetworkBuilder::add_link(NodeId from, Network::Link link) {
  add_arc({from, link.target, link.value, link.kind, false, 0, 0});
}

void NetworkBuilder::add_guard(NodeId from, const Network::Guard& guard, NodeId target) {
  add_link(from, {Kind::guard, target, static_cast<std::int32_t>(guards_.size())});
  guards_.push_back(guard);
}

NodeId NetworkBuilder::add_repeat(NodeId rule, Counts counts) {
  const NodeId node = add_node();
  add_link(node, {Kind::repeat, rule, static_cast<std::int32_t>(repeats_.size())});
  repeats_.push_back(counts);
  return node;
}

// A node is productive if one of its arcs is, and an arc is if its target and its callee are.
void NetworkBuilder::prune() {
  // Each node heads a list of its uses: 2 * arc as that arc's target, and 2 * arc + 1 as its
  // callee.
  std::vector<std::int32_t> first_use(nodes_, -1);
  std::vector<std::int32_t> next_use(2 * arcs_.size());
  for (std::int32_t arc = 0; arc < std::ssize(arcs_); ++arc) {
    const std::int32_t use = 2 * arc;
    next_use[use] = std::exchange(first_use[arcs_[arc].target], use);
    if (arcs_[arc].needs_rule()) {
      next_use[use + 1] = std::exchange(first_use[arcs_[arc].value], use + 1);
    }
  }
  is_productive_.assign(nodes_, false);
  const auto is_usable = [&](const Arc& arc) {
    return is_productive_[arc.target] && (!arc.needs_rule() || is_productive_[arc.value]);
  };
  is_productive_[Network::kReturnNode] = true;
  for (std::vector<NodeId> found = {Network::kReturnNode}; !found.empty();) {
    const NodeId node = found.back();
    found.pop_back();
    for (std::int32_t use = first_use[node]; use >= 0; use = next_use[use]) {
      const Arc& arc = arcs_[use / 2];
      if (is_productive_[arc.from] || !is_usable(arc)) continue;
      is_productive_[arc.from] = true;
      found.push_back(arc.from);
    }
  }
  std::erase_if(arcs_, [&](const Arc& arc) { return !is_usable(arc); });
  std::ranges::sort(arcs_, {}, &Arc::from);
}

// A node that only jumps stands for its target. Productive nodes cannot form a cycle of those.
std::vector<NodeId> NetworkBuilder::resolve_aliases(
    const std::vector<std::int32_t>& first_arc) const {
  std::vector<NodeId> actual(nodes_);
  for (NodeId node = 0; node < nodes_; ++node) {
    const bool is_alias =
        first_arc[node + 1] == first_arc[node] + 1 && arcs_[first_arc[node]].is_link(Kind::jump);
    actual[node] = is_alias ? arcs_[first_arc[node]].target : node;
  }
  for (NodeId node = 0; node < nodes_; ++node) {
    NodeId end = node;
    while (actual[end] != end) end = actual[end];
    for (NodeId step = node; step != end;) step = std::exchange(actual[step], end);
  }
  return actual;
}

Network NetworkBuilder::pack(NodeId root) const {
  std::vector<std::int32_t> first_arc(nodes_ + 1);
  for (const Arc& arc : arcs_) ++first_arc[arc.from + 1];
  std::partial_sum(first_arc.begin(), first_arc.end(), first_arc.begin());
  const std::vector<NodeId> actual = resolve_aliases(first_arc);

  // Nodes are numbered as they are reached, which leaves out the unreachable ones.
  std::vector<NodeId> order;
  std::vector<NodeId> new_ids(nodes_, kNoNode);
  const auto renumbered = [&](NodeId old_id) {
    NodeId& id = new_ids[actual[old_id]];
    if (id == kNoNode) {
      id = static_cast<NodeId>(order.size());
      order.push_back(actual[old_id]);
    }
    return id;
  };
  renumbered(Network::kAcceptNode);
  renumbered(Network::kReturnNode);

  Network network{
      .root = renumbered(root), .offsets = {{}}, .repeats = repeats_, .guards = guards_};
  while (network.offsets.size() <= order.size()) {
    const NodeId node = order[network.offsets.size() - 1];
    for (std::int32_t index = first_arc[node]; index < first_arc[node + 1]; ++index) {
      const Arc& arc = arcs_[index];
      const NodeId target = renumbered(arc.target);
      if (arc.is_edge) {
        network.edges.push_back({arc.first_byte, arc.last_byte, target});
      } else if (arc.kind != Kind::call) {
        network.links.push_back({arc.kind, target, arc.value});
      } else if (target == Network::kReturnNode) {
        network.links.push_back({Kind::jump, renumbered(arc.value), 0});
      } else {
        network.links.push_back({Kind::call, target, renumbered(arc.value)});
      }
    }
    network.offsets.push_back({static_cast<std::int32_t>(network.edges.size()),
                               static_cast<std::int32_t>(network.links.size())});
  }
  network.offsets.shrink_to_fit();
  network.edges.shrink_to_fit();
  network.links.shrink_to_fit();
  network.byte_class = byte_classes_of(network.edges);
  return network;
}

}  // namespace plait::grammar
