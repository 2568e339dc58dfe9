#include "backend/reference/reference_recurrence.h"

#include <vector>

#include "backend/recurrence.h"
#include "backend/reference/reference_math.h"

namespace plait::backend::reference {
namespace {

std::vector<float> with_length(std::span<const float> head, float length) {
  const float factor = length / std::sqrt(sum_of_squares(head) + kUnitLengthEpsilon);
  std::vector<float> scaled(head.begin(), head.end());
  for (float& x : scaled) x *= factor;
  return scaled;
}

// One value head's state.
class Memory {
 public:
  Memory(const program::DeltaRule::Shape& shape, float* op_state, int head)
      : shape_(shape), layout_(shape), floats_(op_state + head * layout_.floats) {}

  void clear() const { std::fill_n(floats_, layout_.floats, 0.0F); }

  void write(int token, std::span<const float> new_key, std::span<const float> value, float decay,
             float beta) const {
    floats_[layout_.decays_at + token] = decay;
    for (int at = 0; at < shape_.key_size; ++at) key(at, token) = new_key[at];
    for (int column = 0; column < shape_.value_size; ++column) {
      update(token, column) = (value[column] - recall(new_key, token, token, column)) * beta;
    }
  }

  // Returns one column of probe * S as of `token`, with only the first `updates` of the block.
  float recall(std::span<const float> probe, int token, int updates, int column) const {
    const CumulativeDecay decayed = remains_at(token);
    float sum = 0;
    for (int at = 0; at < shape_.key_size; ++at) sum = std::fma(probe[at], matrix(at, column), sum);
    sum *= decayed.of_matrix;
    for (int past = 0; past < updates; ++past) {
      float score = 0;
      for (int at = 0; at < shape_.key_size; ++at)
        score = std::fma(probe[at], key(at, past), score);
      sum = std::fma(score * decayed.of_updates[past], update(past, column), sum);
    }
    return sum;
  }

  // `next` may be this same state.
  void apply_journal_to(const Memory& next) const {
    const CumulativeDecay decayed = remains_at(kPageTokens - 1);
    for (int at = 0; at < shape_.key_size; ++at) {
      for (int column = 0; column < shape_.value_size; ++column) {
        float sum = matrix(at, column) * decayed.of_matrix;
        for (int token = 0; token < kPageTokens; ++token) {
          sum = std::fma(key(at, token), update(token, column) * decayed.of_updates[token], sum);
        }
        next.matrix(at, column) = sum;
      }
    }
  }

 private:
  float& matrix(int at, int column) const { return floats_[at * layout_.stride + column]; }
  float& key(int at, int token) const {
    return floats_[layout_.keys_at + at * kPageTokens + token];
  }
  float& update(int token, int column) const {
    return floats_[layout_.updates_at + token * layout_.stride + column];
  }
  CumulativeDecay remains_at(int token) const {
    return CumulativeDecay({floats_ + layout_.decays_at, static_cast<size_t>(token) + 1});
  }

  program::DeltaRule::Shape shape_;
  DeltaLayout layout_;
  float* floats_;
};

}  // namespace

void convolve(const HostExecutor& step, const program::Convolve& op) {
  const Rows in = step.value(op.in);
  const float* const filters = step.weights().vector(op.filters);
  const int earlier = (op.taps - 1) * in.stride;
  for (int row = 0; row < step.rows(); ++row) {
    const auto [position, segment] = step.token(row);
    float* const history = step.state(*segment, position, op.state_slot);
    if (position == 0) std::fill_n(history, earlier, 0.0F);
    float* const seen = history + position % kPageTokens * in.stride;
    std::ranges::copy(in[row], seen + earlier);
    for (int column = 0; column < in.width; ++column) {
      float sum = 0;
      for (int tap = 0; tap < op.taps; ++tap) {
        sum = std::fma(filters[column * op.taps + tap], seen[tap * in.stride + column], sum);
      }
      step.value(op.out)[row][column] = sum;
    }
    if ((position + 1) % kPageTokens == 0) {
      std::copy_n(seen + in.stride, earlier, step.state(*segment, position + 1, op.state_slot));
    }
  }
}

void apply_delta_rule(const HostExecutor& step, const program::DeltaRule& op) {
  const program::DeltaRule::Shape& shape = op.shape;
  const float query_length = 1 / std::sqrt(static_cast<float>(shape.key_size));
  for (int row = 0; row < step.rows(); ++row) {
    const HostExecutor::Token& token = step.token(row);
    const int in_block = token.position % kPageTokens;
    for (int head = 0; head < shape.value_heads; ++head) {
      const auto key_head = [&](program::ValueId id) {
        const int index = head / (shape.value_heads / shape.key_heads);
        return step.value(id)[row].subspan(index * shape.key_size, shape.key_size);
      };
      const auto value_head = [&](program::ValueId id) {
        return step.value(id)[row].subspan(head * shape.value_size, shape.value_size);
      };
      const auto memory_at = [&](int position) {
        return Memory(shape, step.state(*token.segment, position, op.state_slot), head);
      };

      const Memory memory = memory_at(token.position);
      if (token.position == 0) memory.clear();
      const float a_log = step.weights().vector(op.a_log)[head];
      memory.write(in_block, with_length(key_head(op.key), 1), value_head(op.value),
                   delta_decay(a_log, step.value(op.dt)[row][head]),
                   delta_beta(step.value(op.beta)[row][head]));
      const std::vector<float> query = with_length(key_head(op.query), query_length);
      for (int column = 0; column < shape.value_size; ++column) {
        value_head(op.out)[column] = memory.recall(query, in_block, in_block + 1, column);
      }
      if (in_block == kPageTokens - 1) memory.apply_journal_to(memory_at(token.position + 1));
    }
  }
}

}  // namespace plait::backend::reference
