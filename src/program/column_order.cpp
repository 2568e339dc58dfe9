#include "program/column_order.h"

#include <set>
#include <utility>

#include "base/error.h"

namespace plait::program {
namespace {

class Reorderer {
 public:
  Reorderer(Program& program, const std::map<WeightId, ColumnOrder>& orders)
      : program_(program), orders_(orders) {}

  std::vector<WeightId> run() {
    for (const Op& op : std::exchange(program_.body.ops, {})) {
      std::visit([this](const auto& each) { add(each); }, op);
    }
    std::vector<WeightId> unused;
    for (const auto& [id, order] : orders_) {
      Weight& weight = program_.weights[static_cast<size_t>(id)];
      weight.tensor.stored_columns = std::exchange(weight.columns, order.columns);
      if (!used_.contains(id)) unused.push_back(id);
    }
    return unused;
  }

 private:
  void add(const auto& op) { program_.body.ops.emplace_back(op); }

  void add(Embed op) {
    const ColumnOrder* order = use(op.table);
    const ValueId out = op.out;
    if (order) op.out = program_.new_value(order->columns);
    program_.body.ops.emplace_back(op);
    if (order) add(Gather{indexes(order->places, program_[out].width), op.out, out});
  }

  void add(MatMul op) {
    PLAIT_CHECK(op.parts.size() == 1 && !op.parts[0].factor);
    if (const ColumnOrder* order = use(op.parts[0].main.weight)) op.in = gathered(op.in, *order);
    program_.body.ops.emplace_back(std::move(op));
  }

  const ColumnOrder* use(WeightId id) {
    const auto found = orders_.find(id);
    if (found == orders_.end()) return nullptr;
    used_.insert(id);
    return &found->second;
  }

  // Matmuls that gather one value in one order share the result, and so can still be fused.
  ValueId gathered(ValueId in, const ColumnOrder& order) {
    const WeightId by = indexes(order.order, order.columns);
    const auto [entry, is_new] = gathered_.try_emplace({in, by});
    if (is_new) {
      entry->second = program_.new_value(order.columns);
      add(Gather{by, in, entry->second});
    }
    return entry->second;
  }

  WeightId indexes(const Tensor& tensor, int count) {
    const auto [entry, is_new] =
        indexes_.try_emplace(tensor.name, static_cast<WeightId>(program_.weights.size()));
    if (is_new) program_.weights.push_back({tensor, Weight::Role::vector, 1, count});
    return entry->second;
  }

  Program& program_;
  const std::map<WeightId, ColumnOrder>& orders_;
  std::set<WeightId> used_;
  std::map<std::string, WeightId> indexes_;
  std::map<std::pair<ValueId, WeightId>, ValueId> gathered_;
};

}  // namespace

std::vector<WeightId> reorder_columns(Program& recorded,
                                      const std::map<WeightId, ColumnOrder>& orders) {
  return Reorderer(recorded, orders).run();
}

}  // namespace plait::program
