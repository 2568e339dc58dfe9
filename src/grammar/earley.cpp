#include "grammar/earley.h"

#include <algorithm>

namespace plait::grammar {
namespace {

// Maps the index of a prediction to its temporary id, and back.
constexpr std::int32_t flipped(std::int32_t value) { return -1 - value; }

}  // namespace

bool EarleyClosure::run(const Network& network, ItemSets& sets, std::span<const Item> kernel) {
  clear();
  network_ = &network;
  sets_ = &sets;
  if (std::ssize(prediction_of_) < network.nodes()) prediction_of_.resize(network.nodes());

  for (const Item& item : kernel) add(item);
  for (size_t done = 0; done < items_.size() && is_within_limits(); ++done) {
    const Item item = items_[done];
    if (item.node == Network::kReturnNode) complete(item.callers);
    for (const Network::Link& link : network.links_of(item.node)) follow(item, link);
  }
  if (!is_within_limits()) return false;

  resolve_predictions();
  result_.clear();
  for (const Item& item : items_) {
    if (item.node == Network::kAcceptNode || !network.edges_of(item.node).empty() ||
        network.is_marked(item.node)) {
      result_.push_back(resolved(item));
    }
  }
  std::ranges::sort(result_);
  result_.erase(std::unique(result_.begin(), result_.end()), result_.end());
  return true;
}

// Taking the newest item out first keeps the probe sequences of the older ones whole.
void EarleyClosure::clear() {
  for (; !items_.empty(); items_.pop_back()) slot_for(items_.back()) = -1;
  predictions_.clear();
  calls_.clear();
  steps_ = 0;
}

std::int32_t& EarleyClosure::slot_for(const Item& item) {
  for (std::uint64_t hash = item.hash();; ++hash) {
    std::int32_t& slot = slots_[hash & (slots_.size() - 1)];
    if (slot < 0 || items_[slot] == item) return slot;
  }
}

void EarleyClosure::add(const Item& item) {
  ++steps_;
  if (!is_within_limits()) return;
  if (2 * items_.size() >= slots_.size()) {
    slots_.assign(2 * slots_.size(), -1);
    for (std::int32_t index = 0; index < std::ssize(items_); ++index) {
      slot_for(items_[index]) = index;
    }
  }
  const Item entry{item.node, item.callers, item.node == Network::kReturnNode ? 0 : item.count};
  std::int32_t& slot = slot_for(entry);
  if (slot >= 0) return;
  slot = static_cast<std::int32_t>(items_.size());
  items_.push_back(entry);
}

void EarleyClosure::follow(const Item& item, const Network::Link& link) {
  using Kind = Network::Link::Kind;
  if (link.kind == Kind::jump || link.kind == Kind::mark) {
    add({link.target, item.callers, item.count});
  } else if (link.kind == Kind::call) {
    predict(link.value, {link.target, item.callers, item.count});
  } else if (link.kind == Kind::count) {
    if (item.count < link.value) add({link.target, item.callers, item.count + 1});
  } else if (link.kind == Kind::guard) {
    const Network::Guard& guard = network_->guards[link.value];
    const std::int32_t field = item.count & guard.mask;
    if (field >= guard.low && field <= guard.high) {
      add({link.target, item.callers, item.count + guard.addend});
    }
  } else {
    const auto [min, max] = network_->repeats[link.value];
    if (item.count >= min) add({Network::kReturnNode, item.callers, 0});
    if (item.count == max) return;
    // With no maximum, all counts from the minimum on are alike.
    const int count = max == kUnbounded ? std::min(item.count + 1, min) : item.count + 1;
    predict(link.target, {item.node, item.callers, count});
  }
}

void EarleyClosure::predict(NodeId rule, const Item& after) {
  ++steps_;
  if (!is_within_limits()) return;
  std::int32_t& index = prediction_of_[rule];
  if (index >= std::ssize(predictions_) || predictions_[index].rule != rule) {
    index = static_cast<std::int32_t>(predictions_.size());
    predictions_.push_back({.rule = rule});
    add({rule, flipped(index), 0});
  }
  Prediction& prediction = predictions_[index];
  const auto id = static_cast<std::int32_t>(calls_.size());
  calls_.push_back({after, index, std::exchange(prediction.first_call, id), -1});
  if (after.callers < 0) {
    Prediction& outer = predictions_[flipped(after.callers)];
    calls_.back().next_dependent = std::exchange(outer.first_dependent, id);
    ++prediction.unresolved;
  }
  if (prediction.is_nullable) return_empty(after);
}

void EarleyClosure::complete(SetId callers) {
  if (callers >= 0) {
    for (const Item& after : (*sets_)[callers]) add(after);
    return;
  }
  // The rule has read nothing. Calls that are still to come see the flag.
  Prediction& prediction = predictions_[flipped(callers)];
  prediction.is_nullable = true;
  for (std::int32_t call = prediction.first_call; call >= 0; call = calls_[call].next_call) {
    return_empty(calls_[call].after);
  }
}

// A repetition of something that may be empty can end at once, and need not count empty runs.
// Only repetitions return to a repeat's node with a count.
void EarleyClosure::return_empty(const Item& after) {
  const bool is_repeating = after.count > 0 && network_->repeat_at(after.node) != nullptr;
  add(is_repeating ? Item{Network::kReturnNode, after.callers, 0} : after);
}

// Callers become sets in topological order. What is left depends on indirect left recursion, and
// cannot be hash-consed.
void EarleyClosure::resolve_predictions() {
  ready_.clear();
  for (std::int32_t index = 0; index < std::ssize(predictions_); ++index) {
    if (predictions_[index].unresolved == 0) ready_.push_back(index);
  }
  while (!ready_.empty()) {
    Prediction& prediction = predictions_[ready_.back()];
    ready_.pop_back();
    prediction.callers = sets_->intern(callers_of(prediction));
    for (std::int32_t call = prediction.first_dependent; call >= 0;
         call = calls_[call].next_dependent) {
      const std::int32_t inner = calls_[call].prediction;
      if (--predictions_[inner].unresolved == 0) ready_.push_back(inner);
    }
  }
  SetId next = sets_->size();
  for (Prediction& prediction : predictions_) {
    if (prediction.unresolved > 0) prediction.callers = next++;
  }
  for (const Prediction& prediction : predictions_) {
    if (prediction.unresolved > 0) sets_->add_unique(callers_of(prediction));
  }
}

std::span<const Item> EarleyClosure::callers_of(const Prediction& prediction) {
  result_.clear();
  for (std::int32_t call = prediction.first_call; call >= 0; call = calls_[call].next_call) {
    result_.push_back(resolved(calls_[call].after));
  }
  std::ranges::sort(result_);

  // Of two counts of one repetition, the lower can do all that the higher can once it has met the
  // minimum. With no maximum, the higher can do all that the lower can.
  size_t kept = 1;
  for (const Item& item : std::span(result_).subspan(1)) {
    Item& previous = result_[kept - 1];
    const bool is_same_place = item.node == previous.node && item.callers == previous.callers;
    const Counts* counts = is_same_place ? network_->repeat_at(item.node) : nullptr;
    if (counts != nullptr && counts->max == kUnbounded) {
      previous = item;
    } else if (item != previous && (counts == nullptr || previous.count < counts->min)) {
      result_[kept++] = item;
    }
  }
  return std::span(result_).first(kept);
}

Item EarleyClosure::resolved(Item item) const {
  if (item.callers < 0) item.callers = predictions_[flipped(item.callers)].callers;
  return item;
}

}  // namespace plait::grammar
