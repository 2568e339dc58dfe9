#include "backend/host/partition.h"

namespace plait::backend {

void WorkShares::deal(int items) {
  const std::uint64_t threads = shares_.size();
  for (std::uint64_t thread = 0; thread < threads; ++thread) {
    const std::uint64_t end = items * (thread + 1) / threads;
    shares_[thread].bounds.store(end << 32 | items * thread / threads, std::memory_order_relaxed);
  }
}

// The pool orders what the items read and write, so these atomics need order nothing.
std::optional<int> WorkShares::take(int owner, bool from_end) {
  if (owner < 0 || owner >= std::ssize(shares_)) return {};
  std::atomic<std::uint64_t>& bounds = shares_[owner].bounds;
  for (std::uint64_t seen = bounds.load(std::memory_order_relaxed);;) {
    const auto first = static_cast<int>(seen & UINT32_MAX);
    const auto end = static_cast<int>(seen >> 32);
    if (first == end) return {};
    const std::uint64_t rest = from_end ? seen - (std::uint64_t{1} << 32) : seen + 1;
    if (bounds.compare_exchange_weak(seen, rest, std::memory_order_relaxed)) {
      return from_end ? end - 1 : first;
    }
  }
}

std::optional<int> WorkShares::claim(int thread) {
  std::optional<int> item = take(thread, false);
  for (int distance = 1; !item && distance < std::ssize(shares_); ++distance) {
    item = take(thread - distance, true);
    if (!item) item = take(thread + distance, true);
  }
  return item;
}

std::vector<PanelOrder> panel_orders(const program::Program& program) {
  std::vector<PanelOrder> orders;
  for (const program::Weight& weight : program.weights) orders.push_back({0, weight.panels()});
  for (const program::Stage* stage : {&program.body, &program.output_stage}) {
    for (const program::Op& op : stage->ops) {
      const auto* matmul = std::get_if<program::MatMul>(&op);
      if (matmul == nullptr) continue;
      PanelOrder order{};
      for (const auto& part : matmul->parts) order.total += program[part.main.weight].panels();
      for (const auto& part : matmul->parts) {
        orders[static_cast<size_t>(part.main.weight)] = order;
        if (part.factor) orders[static_cast<size_t>(part.factor->weight)] = order;
        order.before += program[part.main.weight].panels();
      }
    }
  }
  return orders;
}

}  // namespace plait::backend
