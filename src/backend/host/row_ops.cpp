// The ops that move a row's columns, or whose arithmetic has only one order.
#include <algorithm>
#include <functional>

#include "backend/host/host_executor.h"
#include "base/error.h"

namespace plait::backend {
namespace {

// Each element of `by` goes with an equal run of the row.
template <class Operation>
void broadcast(std::span<const float> in, std::span<const float> by, std::span<float> out,
               Operation operation) {
  if (by.size() == in.size()) {
    std::ranges::transform(in, by, out.begin(), operation);
    return;
  }
  const size_t run = in.size() / by.size();
  for (size_t at = 0; at < by.size(); ++at) {
    std::ranges::transform(in.subspan(at * run, run), &out[at * run],
                           [&, y = by[at]](float x) { return operation(x, y); });
  }
}

std::span<float> head_of_row(const Rows& rows, int row, int head, int heads) {
  const size_t size = rows.width / heads;
  return rows[row].subspan(head * size, size);
}

}  // namespace

void HostExecutor::for_each_row(const std::function<void(int)>& work) const {
  for (int row = 0; row < rows(); ++row) work(row);
}

void HostExecutor::run(const program::ImageInput& op) {
  const Rows in = value(op.in);
  const Rows out = value(op.out);
  for_each_row([&](int row) {
    std::ranges::copy(padded(in, row), out[row].data());
    const Token& own = token(row);
    const ImageRun* image = image_at(*own.segment, own.position);
    if (image == nullptr) return;
    PLAIT_CHECK(op.first + out.width <= std::ssize(image->row(own.position)));
    const auto given = image->row(own.position).subspan(op.first, out.width);
    if (op.adds) {
      std::ranges::transform(in[row], given, out[row].begin(), std::plus());
    } else {
      std::ranges::copy(given, out[row].begin());
    }
  });
}

float* HostExecutor::spilled(int row, int slot, int stride) const {
  const Token& own = token(row);
  return state(*own.segment, own.position, slot) + own.position % kPageTokens * stride;
}

void HostExecutor::run(const program::Spill& op) {
  const Rows in = value(op.in);
  for_each_row([&](int row) {
    std::copy_n(in[row].data(), in.stride, spilled(row, op.state_slot, in.stride));
  });
}

void HostExecutor::run(const program::Reload& op) {
  const Rows out = value(op.out);
  for_each_row([&](int row) {
    std::copy_n(spilled(row, op.state_slot, out.stride), out.stride, out[row].data());
  });
}

void HostExecutor::run(const program::Clip& op) {
  const Rows in = value(op.in);
  const Rows out = value(op.out);
  const auto clip = [low = *weights_->vector(op.low), high = *weights_->vector(op.high)](float x) {
    return std::min(std::max(x, low), high);
  };
  for_each_row([&](int row) {
    std::ranges::transform(in[row], out[row].begin(), clip);
    clear_padding(out, row);
  });
}

void HostExecutor::run(const program::Affine& op) {
  const Rows in = value(op.in);
  const Rows out = value(op.out);
  const auto all_of = [&](program::WeightId id) {
    return std::span(weights_->vector(id), program_[id].columns);
  };
  for_each_row([&](int row) {
    broadcast(in[row], all_of(op.gain), out[row], std::multiplies());
    broadcast(out[row], all_of(op.bias), out[row], std::plus());
    for (float& x : out[row]) x = std::clamp(x, op.low, op.high);
    clear_padding(out, row);
  });
}

void HostExecutor::run(const program::Gather& op) {
  const Rows in = value(op.in);
  const Rows out = value(op.out);
  const float* order = weights_->vector(op.order);
  const auto end = static_cast<float>(in.width);
  for_each_row([&](int row) {
    const std::span<const float> from = in[row];
    std::transform(order, order + out.width, out[row].begin(), [&](float index) {
      return index >= 0 && index < end ? from[static_cast<int>(index)] : 0.0F;
    });
    clear_padding(out, row);
  });
}

void HostExecutor::run(const program::Slice& op) {
  const Rows in = value(op.in);
  const Rows out = value(op.out);
  for_each_row([&](int row) {
    for (int head = 0; head < op.heads; ++head) {
      const std::span<const float> from = head_of_row(in, row, head, op.heads).subspan(op.first);
      const std::span<float> to = head_of_row(out, row, head, op.heads);
      std::fill(std::copy_n(from.begin(), std::min(from.size(), to.size()), to.begin()), to.end(),
                0.0F);
    }
    clear_padding(out, row);
  });
}

void HostExecutor::run(const program::Concatenate& op) {
  const Rows left = value(op.left);
  const Rows right = value(op.right);
  const Rows out = value(op.out);
  for_each_row([&](int row) {
    const auto next = std::ranges::copy(head_of_row(left, row, 0, 1), out[row].begin()).out;
    std::ranges::copy(head_of_row(right, row, 0, 1), next);
    clear_padding(out, row);
  });
}

}  // namespace plait::backend
