#include "grammar/parser.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "base/types.h"

namespace plait::grammar {
namespace {

// A state's set ends with an item at this node, whose count is the state's weight. The weight is
// thus part of the state, and does not depend on the transition that made it first.
constexpr NodeId kWeightNode = std::numeric_limits<NodeId>::max();
constexpr int kStepsPerWeight = 256;
constexpr Work kWorkPerStep = 8;

}  // namespace

Parser::Parser(const Network& network, EarleyClosure& closure)
    : network_(network), closure_(closure) {
  for (int byte = 255; byte >= 0; --byte) {
    columns_[byte] = static_cast<std::uint16_t>(kFirstClassColumn + network.byte_class[byte]);
    const bool is_last = byte == 255 || columns_[byte + 1] != columns_[byte];
    class_ends_[byte] = is_last ? static_cast<std::uint8_t>(byte) : class_ends_[byte + 1];
  }
}

StateId Parser::start(Work& work_left) {
  if (start_ == kUnknownState) {
    const Item accept{Network::kAcceptNode, kEmptySet, 0};
    const Item root{network_.root, sets_.intern({&accept, 1}), 0};
    start_ = close({&root, 1}, 0, work_left);
  }
  return start_;
}

bool Parser::accepts(StateId state) const {
  return sets_[set_of(state)][0].node == Network::kAcceptNode;
}

bool Parser::can_read(StateId state) const {
  return sets_[set_of(state)][accepts(state) ? 1 : 0].node != kWeightNode;
}

bool Parser::is_marked(StateId state) const {
  const std::span<const Item> items = sets_[set_of(state)];
  return std::ranges::any_of(items.first(items.size() - 1),
                             [&](const Item& item) { return network_.is_marked(item.node); });
}

// The result is also stored for the neighbouring bytes that this state's edges treat alike.
StateId Parser::compute_next(StateId state, std::uint8_t byte, Work& work_left) {
  int first = 0;
  int last = 255;
  int edges = 0;
  kernel_.clear();
  const std::span<const Item> items = sets_[set_of(state)];
  for (const Item& item : items.first(items.size() - 1)) {
    for (const Network::Edge& edge : network_.edges_of(item.node)) {
      ++edges;
      if (edge.last < byte) {
        first = std::max(first, edge.last + 1);
      } else if (edge.first > byte) {
        last = std::min(last, edge.first - 1);
      } else {
        first = std::max<int>(first, edge.first);
        last = std::min<int>(last, edge.last);
        kernel_.push_back({edge.target, item.callers, item.count});
      }
    }
  }
  work_left -= kWorkPerStep + edges;
  const StateId target = kernel_.empty()
                             ? kDeadState
                             : close(kernel_, static_cast<int>(edges / kWorkPerStep), work_left);
  std::fill(table_.begin() + state + columns_[first], table_.begin() + state + columns_[last] + 1,
            target);
  return target;
}

StateId Parser::close(std::span<const Item> kernel, int steps, Work& work_left) {
  const bool fits = closure_.run(network_, sets_, kernel);
  work_left -= kWorkPerStep * closure_.steps() + columns_.back() / 2;
  if (!fits) return kOverflowState;
  const auto weight = static_cast<unsigned>(ceil_div(steps + closure_.steps(), kStepsPerWeight));
  closure_.result().push_back({kWeightNode, kEmptySet, static_cast<int>(std::bit_ceil(weight))});
  return state_of(sets_.intern(closure_.result()));
}

StateId Parser::state_of(SetId set) {
  if (set >= std::ssize(states_)) states_.resize(set + 1, kUnknownState);
  StateId& state = states_[set];
  if (state == kUnknownState) {
    state = static_cast<StateId>(table_.size());
    table_.resize(table_.size() + columns_.back() + 1, kUnknownState);
    table_[state + kSetColumn] = set;
    table_[state + kWeightColumn] = sets_[set].back().count;
  }
  return state;
}

void Parser::collect_garbage(std::span<StateId* const> roots) {
  std::vector<SetId> sets;
  for (const StateId* root : roots) sets.push_back(*root > 0 ? set_of(*root) : kEmptySet);
  table_ = std::vector<std::int32_t>(1);
  states_ = std::vector<StateId>();
  kernel_ = std::vector<Item>();
  start_ = kUnknownState;
  sets_.collect_garbage(sets);
  for (size_t index = 0; index < roots.size(); ++index) {
    if (sets[index] != kEmptySet) *roots[index] = state_of(sets[index]);
  }
}

std::int64_t Parser::memory_bytes() const {
  return sets_.memory_bytes() +
         static_cast<std::int64_t>(sizeof(Parser) + kernel_.capacity() * sizeof(Item) +
                                   (states_.capacity() + table_.capacity()) * sizeof(StateId));
}

}  // namespace plait::grammar
