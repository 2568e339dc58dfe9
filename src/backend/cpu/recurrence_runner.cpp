#include "backend/cpu/recurrence_runner.h"

#include <algorithm>
#include <optional>
#include <type_traits>

#include "backend/positions.h"
#include "backend/recurrence.h"

namespace plait::backend::cpu {
namespace {

// Whether the state of the position's block is still there when the step ends. In a long prompt,
// most blocks are overwritten by the next.
bool outlasts_step(const Segment& segment, int position) {
  const int block = position / kPageTokens;
  const int last_block = (segment.first_position + segment.token_count) / kPageTokens;
  return block == last_block || state_of(segment, block) != state_of(segment, block + 1);
}

// Convolves the columns [first, first + kFilterColumns) of every row.
void convolve_columns(const HostExecutor& step, const program::Convolve& op, const Kernels& kernels,
                      int first) {
  const Rows in = step.value(op.in);
  const Rows out = step.value(op.out);
  const int columns = std::min(kFilterColumns, in.stride - first);
  const float* const stored = step.weights().vector(op.filters) + first * op.taps;
  float filters[(program::Convolve::kMaxTaps + 1) * kFilterColumns];
  float* const bias = filters + op.taps * kFilterColumns;
  std::fill_n(bias, columns, 0.0F);
  if (op.bias) std::copy_n(step.weights().vector(*op.bias) + first, columns, bias);
  const int used = std::min(columns, in.width - first);
  const auto transpose = [&](auto taps) {
    for (int column = 0; column < used; ++column) {
      for (int tap = 0; tap < taps; ++tap) {
        filters[tap * kFilterColumns + column] = stored[column * taps + tap];
      }
    }
  };
  // Nearly all models have four taps, and a constant lets the compiler use vectors.
  op.taps == 4 ? transpose(std::integral_constant<int, 4>()) : transpose(op.taps);
  for (int tap = 0; tap < op.taps; ++tap) {
    std::fill_n(filters + tap * kFilterColumns + used, columns - used, 0.0F);
  }

  for (int row = 0; row < step.rows(); ++row) {
    const HostExecutor::Token& token = step.token(row);
    const auto history = [&](int position, int index) {
      return step.state(*token.segment, position, op.state_slot) + index * in.stride + first;
    };
    const int in_block = token.position % kPageTokens;
    const int earlier = op.taps - 1;
    for (int tap = 0; token.position == 0 && tap < earlier; ++tap) {
      std::fill_n(history(0, tap), columns, 0.0F);
    }
    // Only a segment's first rows read the state. The rest find their taps in the input.
    const bool reads_state = token.position - token.segment->first_position < earlier;
    if (reads_state || outlasts_step(*token.segment, token.position)) {
      std::copy_n(in[row].data() + first, columns, history(token.position, in_block + earlier));
    }
    const float* const seen =
        reads_state ? history(token.position, in_block) : in[row - earlier].data() + first;
    kernels.convolve(filters, op.taps, seen, in.stride, padded(out, row).subspan(first, columns));
    if (in_block < kPageTokens - 1) continue;
    if (!reads_state && !outlasts_step(*token.segment, token.position + 1)) continue;
    for (int tap = 0; tap < earlier; ++tap) {
      std::copy_n(seen + (tap + 1) * in.stride, columns, history(token.position + 1, tap));
    }
  }
}

void run_head(const HostExecutor& step, const program::LinearAttention& op, const Kernels& kernels,
              int first_row, int head) {
  const program::LinearAttention::Shape& shape = op.shape;
  const Segment& segment = *step.token(first_row).segment;
  const StateLayout layout(op);
  const auto state_at = [&](int position) {
    return step.state(segment, position, op.state_slot) + head * layout.floats;
  };
  const auto weights = [&](program::WeightId id) {
    return step.weights().vector(id) + head * op.weights_per_head();
  };
  if (segment.first_position == 0) std::fill_n(state_at(0), layout.floats, 0.0F);

  const int key_head = head / (shape.value_heads / shape.key_heads);
  for (int done = 0; done < segment.token_count;) {
    const auto part = [&](std::optional<program::ValueId> id, int index, int size) {
      if (!id) return Rows{};
      const Rows whole = step.value(*id);
      return Rows{&whole[first_row + done][index * size], size, whole.stride};
    };
    const int position = segment.first_position + done;
    const int first = position % kPageTokens;
    const int count = std::min(kPageTokens - first, segment.token_count - done);
    kernels.linear_attention({.op = op,
                              .tokens = {first, first + count},
                              .queries = part(op.query, key_head, shape.key_size),
                              .keys = part(op.key, key_head, shape.key_size),
                              .values = part(op.value, head, shape.value_size),
                              .dts = part(op.dt, head, op.decays_per_head()),
                              .betas = part(op.beta, head, 1),
                              .out = part(op.out, head, shape.value_size),
                              .a_log = weights(op.a_log),
                              .bonus = op.bonus ? weights(*op.bonus) : nullptr,
                              .state = state_at(position),
                              .next_state = state_at(position + count),
                              .is_cold = done == 0});
    done += count;
  }
}

}  // namespace

void convolve(const HostExecutor& step, const program::Convolve& op, const Kernels& kernels,
              ThreadPool& pool) {
  pool.for_each(ceil_div(step.value(op.in).stride, kFilterColumns), [&](int item, int /*thread*/) {
    convolve_columns(step, op, kernels, item * kFilterColumns);
  });
}

void attend_linearly(const HostExecutor& step, const program::LinearAttention& op,
                     const Kernels& kernels, ThreadPool& pool) {
  const int heads = op.shape.value_heads;
  const std::span<const Segment> segments = step.segments();
  pool.for_each(static_cast<int>(segments.size()) * heads, [&](int item, int /*thread*/) {
    int first_row = 0;
    for (const Segment& earlier : segments.first(item / heads)) first_row += earlier.token_count;
    run_head(step, op, kernels, first_row, item % heads);
  });
  for (int row = 0; row < step.rows(); ++row) clear_padding(step.value(op.out), row);
}

}  // namespace plait::backend::cpu
