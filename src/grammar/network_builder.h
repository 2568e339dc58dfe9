// Collects the arcs of a network in any order, and then trims and packs them.
#pragma once
#include <cstdint>
#include <vector>

#include "grammar/budget.h"
#include "grammar/network.h"

namespace plait::grammar {

// Any call may throw an Error, once the grammar is too large.
class NetworkBuilder {
 public:
  explicit NetworkBuilder(Budget& budget) : budget_(budget) {}

  NodeId add_node();
  void add_edge(NodeId from, int first_byte, int last_byte, NodeId target);
  void add_jump(NodeId from, NodeId target) { add_link(from, {Kind::jump, target, 0}); }
  void add_call(NodeId from, NodeId rule, NodeId target) {
    add_link(from, {Kind::call, target, rule});
  }
  void add_count(NodeId from, int max, NodeId target) {
    add_link(from, {Kind::count, target, max});
  }
  void add_guard(NodeId from, const Network::Guard& guard, NodeId target);
  void add_mark(NodeId from, NodeId target) { add_link(from, {Kind::mark, target, 0}); }
  // Adds a jump that exists only if `rule` derives some text.
  void add_condition(NodeId from, NodeId rule, NodeId target) {
    add_link(from, {Kind::jump, target, rule});
  }
  // Gives a new rule that repeats `rule`. The minimum must be at least 1.
  NodeId add_repeat(NodeId rule, Counts counts);

  // Drops every arc that leads to no complete text. After it, nothing more may be added.
  void prune();
  bool derives_text(NodeId rule) const { return is_productive_[rule]; }  // Needs prune().
  Network pack(NodeId root) const;  // Needs prune(), and a root that derives text.

 private:
  using Kind = Network::Link::Kind;

  struct Arc {
    NodeId from;
    NodeId target;
    std::int32_t value;
    Kind kind;
    bool is_edge;
    std::uint8_t first_byte;
    std::uint8_t last_byte;

    bool is_link(Kind wanted) const { return !is_edge && kind == wanted; }
    bool needs_rule() const { return is_link(Kind::call) || (is_link(Kind::jump) && value != 0); }
  };

  void add_link(NodeId from, Network::Link link);
  void add_arc(const Arc& arc);
  std::vector<NodeId> resolve_aliases(const std::vector<std::int32_t>& first_arc) const;

  Budget& budget_;
  NodeId nodes_ = Network::kReturnNode + 1;
  std::vector<Arc> arcs_;
  std::vector<Counts> repeats_;
  std::vector<Network::Guard> guards_;
  std::vector<bool> is_productive_;
};

}  // namespace plait::grammar
