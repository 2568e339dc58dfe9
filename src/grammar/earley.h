// One step of Earley's algorithm (1970): it predicts and completes until nothing is left to add.
//
// Three things keep the sets small, and make equal situations give equal sets:
// - An item points to the set of its rule's callers, as in the graph-structured stack of GLL
//   parsing (Scott and Johnstone, 2010), and those sets are hash-consed. Parses that differ only in
//   where a rule began thus merge, so that a run of words costs the same however it can be divided.
// - A tail call keeps its caller's callers, which does the job of Leo's optimization (1991).
// - A counted repetition keeps its count in the item, and a count that another dominates is
// dropped.
#pragma once
#include <cstdint>
#include <span>
#include <vector>

#include "grammar/item_sets.h"
#include "grammar/network.h"

namespace plait::grammar {

// It holds only scratch space, so one serves every grammar.
class EarleyClosure {
 public:
  static constexpr int kMaxItems = 100'000;
  static constexpr int kMaxSteps = 500'000;
  static constexpr std::int64_t kMaxScratchBytes = std::int64_t{48} * kMaxItems;

  // Adds all that follows from `kernel` without reading. Returns false if that passes a limit. The
  // steps and the result depend only on what the kernel stands for, and not on ids or order.
  bool run(const Network& network, ItemSets& sets, std::span<const Item> kernel);

  int steps() const { return steps_; }
  // The items that can read a byte, accept or are marked, sorted.
  std::vector<Item>& result() { return result_; }

 private:
  // A rule that is called at this position. Until its callers are all known and have become a set,
  // items refer to the prediction of index i by the id -1 - i.
  struct Prediction {
    NodeId rule;
    std::int32_t first_call = -1;       // Heads the list of the calls to it.
    std::int32_t first_dependent = -1;  // Heads the list of the calls made from within it.
    std::int32_t unresolved = 0;        // Counts the calls to it from predictions without a set.
    SetId callers = kEmptySet;
    bool is_nullable = false;
  };
  struct Call {
    Item after;  // Parsing goes on here when the rule returns.
    std::int32_t prediction;
    std::int32_t next_call;
    std::int32_t next_dependent;
  };

  bool is_within_limits() const {
    return steps_ <= kMaxSteps && items_.size() + calls_.size() <= kMaxItems;
  }
  void clear();
  std::int32_t& slot_for(const Item& item);
  void add(const Item& item);
  void follow(const Item& item, const Network::Link& link);
  void predict(NodeId rule, const Item& after);
  void complete(SetId callers);
  void return_empty(const Item& after);
  void resolve_predictions();
  std::span<const Item> callers_of(const Prediction& prediction);
  Item resolved(Item item) const;

  const Network* network_ = nullptr;
  ItemSets* sets_ = nullptr;
  int steps_ = 0;
  std::vector<Item> items_;
  std::vector<std::int32_t> slots_ = std::vector<std::int32_t>(64, -1);  // A hash set of items_.
  std::vector<Prediction> predictions_;
  std::vector<std::int32_t> prediction_of_;  // The index is the rule. An entry may be stale.
  std::vector<Call> calls_;
  std::vector<std::int32_t> ready_;
  std::vector<Item> result_;
};

}  // namespace plait::grammar
