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

float channel_softplus(float x) {
  const float power = math::exp(-std::abs(x));
  const float z = power / (2 + power);
  float series = 0;
  for (const float term : kSoftplusPolynomial) series = std::fma(series, z * z, term);
  return std::fma(series, z, x > 0 ? x : 0);
}

// What a key or a query takes from the matrix and from each of the journal's updates.
struct Probe {
  std::vector<float> channels;
  float of_matrix = 1;
  std::array<float, kPageTokens> of_updates{};
};

// One value head's state.
class Memory {
 public:
  Memory(const program::LinearAttention& op, float* op_state, int head)
      : op_(op), layout_(op), floats_(op_state + head * layout_.floats) {}

  void clear() const { std::fill_n(floats_, layout_.floats, 0.0F); }

  float& key(int at, int token) const {
    return floats_[layout_.keys_at + (op_.decays_by_channel() ? token * layout_.key_stride + at
                                                              : at * kPageTokens + token)];
  }
  float& decay(int at, int token) const {
    return floats_[layout_.decays_at +
                   (op_.decays_by_channel() ? token * layout_.key_stride + at : token)];
  }
  float& update(int token, int column) const {
    return floats_[layout_.updates_at + token * layout_.stride + column];
  }

  // Prepares to read S as it is after the block's first `tokens`.
  Probe probe(std::vector<float> channels, int tokens) const {
    Probe result{std::move(channels)};
    if (op_.decays_by_channel()) {
      for (int past = tokens - 1; past >= 0; --past) {
        result.of_updates[past] = sum_of_products(result.channels, &key(0, past));
        fade(result.channels, past);
      }
      return result;
    }
    const CumulativeDecay decayed({&decay(0, 0), static_cast<size_t>(tokens)});
    result.of_matrix = decayed.of_matrix;
    for (int past = 0; past < tokens; ++past) {
      float score = 0;
      for (int at = 0; at < op_.shape.key_size; ++at) {
        score = std::fma(result.channels[at], key(at, past), score);
      }
      result.of_updates[past] = score * decayed.of_updates[past];
    }
    return result;
  }

  // Returns one column of probe * S, with only the first `updates` of the block.
  float recall(const Probe& probe, int updates, int column) const {
    float sum = 0;
    for (int at = 0; at < op_.shape.key_size; ++at) {
      sum = std::fma(probe.channels[at], matrix(at, column), sum);
    }
    sum *= probe.of_matrix;
    for (int past = 0; past < updates; ++past) {
      sum = std::fma(probe.of_updates[past], update(past, column), sum);
    }
    return sum;
  }

  // `next` may be this same state.
  void apply_journal_to(const Memory& next) const {
    const bool by_channel = op_.decays_by_channel();
    for (int at = 0; at < op_.shape.key_size; ++at) {
      std::array<float, kPageTokens> decays{};
      for (int token = 0; token < kPageTokens; ++token) decays[token] = decay(at, token);
      const CumulativeDecay decayed(decays);
      for (int column = 0; column < op_.shape.value_size; ++column) {
        float sum = matrix(at, column) * decayed.of_matrix;
        for (int token = 0; token < kPageTokens; ++token) {
          const float left = decayed.of_updates[token];
          sum = by_channel ? std::fma(key(at, token) * left, update(token, column), sum)
                           : std::fma(key(at, token), update(token, column) * left, sum);
        }
        next.matrix(at, column) = sum;
      }
    }
  }

 private:
  float& matrix(int at, int column) const { return floats_[at * layout_.stride + column]; }
  void fade(std::span<float> channels, int token) const {
    for (int at = 0; at < std::ssize(channels); ++at) {
      channels[at] = flush_to_zero(channels[at] * decay(at, token));
    }
  }

  const program::LinearAttention& op_;
  StateLayout layout_;
  float* floats_;
};

void attend_with_head(const HostExecutor& step, const program::LinearAttention& op, int row,
                      int head) {
  using enum program::LinearAttention::Rule;
  const program::LinearAttention::Shape& shape = op.shape;
  const auto part = [&](program::ValueId id, int index, int size) {
    return step.value(id)[row].subspan(index * size, size);
  };
  const auto key_head = [&](program::ValueId id, float length) {
    const auto own = part(id, head / (shape.value_heads / shape.key_heads), shape.key_size);
    return op.is_delta_rule() ? with_length(own, length) : std::vector(own.begin(), own.end());
  };
  const auto weights = [&](program::WeightId id) {
    return step.weights().vector(id) + head * op.weights_per_head();
  };
  const HostExecutor::Token& token = step.token(row);
  const auto memory_at = [&](int position) {
    return Memory(op, step.state(*token.segment, position, op.state_slot), head);
  };
  const Memory memory = memory_at(token.position);
  if (token.position == 0) memory.clear();
  const int now = token.position % kPageTokens;

  std::vector<float> key = key_head(op.key, 1);
  for (int at = 0; at < shape.key_size; ++at) memory.key(at, now) = key[at];
  const float* const a_log = weights(op.a_log);
  float time_step = 1;
  for (int at = 0; at < op.decays_per_head(); ++at) {
    const float dt = op.dt ? part(*op.dt, head, op.decays_per_head())[at] : 0;
    if (op.rule == channel_delta) time_step = channel_softplus(dt);
    if (!op.decays_by_channel()) time_step = head_step(op, dt);
    memory.decay(at, now) =
        decay_by(math::exp(op.rule == rwkv ? a_log[at] + dt : *a_log), time_step);
  }

  const std::span<const float> value = part(op.value, head, shape.value_size);
  const Probe by_key = memory.probe(key, now + 1);
  for (int column = 0; column < shape.value_size; ++column) {
    memory.update(now, column) = op.beta ? (value[column] - memory.recall(by_key, now, column)) *
                                               delta_beta(part(*op.beta, head, 1)[0])
                                         : value[column] * time_step;
  }

  const std::vector<float> query =
      key_head(op.query, 1 / std::sqrt(static_cast<float>(shape.key_size)));
  Probe by_query = memory.probe(query, op.rule == rwkv ? now : now + 1);
  if (op.rule == rwkv) {
    for (int at = 0; at < shape.key_size; ++at) key[at] *= weights(*op.bonus)[at];
    by_query.of_updates[now] = sum_of_products(query, key.data());
  }
  for (int column = 0; column < shape.value_size; ++column) {
    const float sum = memory.recall(by_query, now + 1, column);
    part(op.out, head, shape.value_size)[column] =
        op.rule == mamba ? std::fma(*weights(*op.bonus), value[column], sum) : sum;
  }
  if (now == kPageTokens - 1) memory.apply_journal_to(memory_at(token.position + 1));
}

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
      float sum = op.bias ? step.weights().vector(*op.bias)[column] : 0;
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

void attend_linearly(const HostExecutor& step, const program::LinearAttention& op) {
  for (int row = 0; row < step.rows(); ++row) {
    for (int head = 0; head < op.shape.value_heads; ++head) attend_with_head(step, op, row, head);
  }
}

}  // namespace plait::backend::reference
