#include "backend/reference/reference_attention.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "backend/arithmetic.h"
#include "backend/reference/reference_math.h"
#include "base/half.h"
#include "base/math.h"

namespace plait::backend::reference {
namespace {

std::vector<float> rotate(std::span<const float> head, const Rotation& rotation) {
  std::vector<float> turned(head.begin(), head.end());
  const size_t pairs = rotation.cosines_and_sines.size() / 2;
  for (size_t pair = 0; pair < pairs; ++pair) {
    const float cosine = rotation.cosines_and_sines[pair];
    const float sine = rotation.cosines_and_sines[pairs + pair];
    const size_t low = rotation.interleaved ? 2 * pair : pair;
    const size_t high = low + (rotation.interleaved ? 1 : pairs);
    turned[low] = head[low] * cosine - head[high] * sine;
    turned[high] = head[high] * cosine + head[low] * sine;
  }
  return turned;
}

// What is stored in the cache is finite, so that a stale slot times a probability of zero is zero.
float cacheable(float value) {
  value = value > -kMaxHalf ? value : -kMaxHalf;
  return value < kMaxHalf ? value : kMaxHalf;
}

// The Hadamard transform that arithmetic.h describes.
void hadamard(std::span<float> head) {
  const auto size = static_cast<int>(head.size());
  for (int distance = 1; distance < hadamard_size(size); distance *= 2) {
    for (int at = 0; at < size; ++at) {
      if ((at & distance) != 0) continue;
      const float difference = head[at] - head[at + distance];
      head[at] += head[at + distance];
      head[at + distance] = difference;
    }
  }
}

// A head's scaled query, or its latent query. With a q8 cache, a key or a value is its quants and
// then their scale, and the query is quantized in blocks like a matmul's input.
class Query {
 public:
  Query(std::vector<float> floats, CacheType cache_type) : floats_(std::move(floats)) {
    for (std::span<const float> rest = floats_; cache_type == CacheType::q8 && !rest.empty();) {
      const size_t count = std::min<size_t>(rest.size(), program::kBlockColumns);
      blocks_.emplace_back(rest.first(count));
      rest = rest.subspan(count);
    }
  }

  // Adds the dot product to `score`, if there is one.
  float score_of(std::span<const float> key, std::optional<float> score = {}) const {
    if (blocks_.empty()) {
      float sum = score.value_or(0);
      for (size_t at = 0; at < key.size(); ++at) sum = std::fma(floats_[at], key[at], sum);
      return sum;
    }
    float sum = 0;
    size_t at = 0;
    for (const Quantized& block : blocks_) {
      int dots = 0;
      for (const int quant : block.quants) dots += quant * static_cast<int>(key[at++]);
      sum = std::fma(static_cast<float>(dots), block.scale, sum);
    }
    return score ? std::fma(sum, key.back(), *score) : sum * key.back();
  }

 private:
  std::vector<float> floats_;
  std::vector<Quantized> blocks_;
};

// One head's attention for one token, merged one KV split at a time.
class OnlineSoftmax {
 public:
  struct Entry {
    int position;
    float score;
    std::span<const float> value;
  };

  OnlineSoftmax(int value_size, CacheType cache_type)
      : is_quantized_(cache_type == CacheType::q8), sums_(value_size) {}

  void start_with_sink(float score) {
    max_ = score;
    total_ = 1;
  }

  void add_split(std::span<const Entry> split) {
    float split_max = -std::numeric_limits<float>::infinity();
    for (const Entry& entry : split) split_max = std::max(split_max, entry.score);
    Lanes split_total{};
    std::vector<float> probs;
    for (const Entry& entry : split) {
      probs.push_back(math::exp(entry.score - split_max));
      split_total[entry.position % kSumLanes] += probs.back();
    }
    const std::vector<float> split_sums =
        is_quantized_ ? sum_quantized_values(split, probs) : sum_float_values(split, probs);

    const float maximum = std::max(max_, split_max);
    const float old_weight = math::exp(max_ - maximum);
    const float new_weight = math::exp(split_max - maximum);
    max_ = maximum;
    total_ = std::fma(total_, old_weight, sum_of(split_total) * new_weight);
    for (size_t at = 0; at < sums_.size(); ++at) {
      sums_[at] = std::fma(sums_[at], old_weight, split_sums[at] * new_weight);
    }
  }

  void finish(std::span<float> out) const {
    const float inverse = 1 / total_;
    for (size_t at = 0; at < sums_.size(); ++at) out[at] = sums_[at] * inverse;
  }

 private:
  std::vector<float> sum_float_values(std::span<const Entry> split,
                                      std::span<const float> probs) const {
    std::vector<float> sums(sums_.size());
    for (size_t entry = 0; entry < split.size(); ++entry) {
      for (size_t at = 0; at < sums.size(); ++at) {
        sums[at] = std::fma(probs[entry], split[entry].value[at], sums[at]);
      }
    }
    return sums;
  }

  // The probabilities are quantized in blocks that end at multiples of 32 positions.
  std::vector<float> sum_quantized_values(std::span<const Entry> split,
                                          std::span<const float> probs) const {
    std::vector<float> sums(sums_.size());
    std::vector<float> factors;
    for (size_t last = 0; last < split.size(); ++last) {
      factors.push_back(probs[last] * split[last].value.back());
      if (last + 1 < split.size() && split[last + 1].position % program::kBlockColumns != 0)
        continue;
      const Quantized block(factors);
      for (size_t at = 0; at < sums.size(); ++at) {
        int dots = 0;
        const Entry* entry = &split[last + 1 - factors.size()];
        for (const int quant : block.quants) dots += quant * static_cast<int>(entry++->value[at]);
        sums[at] = std::fma(static_cast<float>(dots), block.scale, sums[at]);
      }
      factors.clear();
    }
    return sums;
  }

  bool is_quantized_;
  float max_ = -std::numeric_limits<float>::infinity();
  float total_ = 0;
  std::vector<float> sums_;
};

// A page is [slot][token][key, then value], in floats whatever their precision. Each key and each
// value has room for a scale.
std::int64_t token_floats(const program::CacheGroup& group) {
  return group.key_size + group.value_size + 2;
}

class AttentionStep {
 public:
  AttentionStep(const HostExecutor& step, const program::Attention& op, CacheType cache_type)
      : step_(step), op_(op), shape_(op.shape), cache_type_(cache_type) {}

  void store(int row, int kv_head) const {
    const int position = step_.token(row).position;
    store(rotate(head_of(op_.key, row, kv_head, shape_.head_size), step_.rotation(op_.rope, row)),
          kKey, cached(row, position, kKey, kv_head));
    store(head_of(op_.value, row, kv_head, shape_.value_size), kValue,
          cached(row, position, kValue, kv_head));
  }

  void attend(int row, int head) const {
    OnlineSoftmax softmax(shape_.value_size, cache_type_);
    if (op_.sinks) softmax.start_with_sink(step_.weights().vector(op_.sinks)[head]);
    const Mask mask(shape_);
    add_pass(row, head, step_.token(row).visible(mask), op_.rope, softmax);
    add_pass(row, head, mask.sinks(step_.token(row).position), op_.sink_rope, softmax);
    softmax.finish(head_of(op_.out, row, head, shape_.value_size));
  }

 private:
  enum Side { kKey, kValue };

  std::span<float> head_of(program::ValueId id, int row, int head, int size) const {
    return step_.value(id)[row].subspan(head * size, size);
  }

  std::span<float> cached(int row, int position, Side side, int kv_head) const {
    const program::CacheLayout& cache = step_.program().cache;
    const auto [group, slot] = cache.place(op_, kv_head);
    auto* key = reinterpret_cast<float*>(step_.page(step_.token(row).page(group, position))) +
                (slot * kPageTokens + position % kPageTokens) * token_floats(cache.groups[group]);
    const size_t size = side == kKey ? shape_.head_size : shape_.value_size;
    return {side == kKey ? key : key + shape_.head_size + 1,
            cache_type_ == CacheType::q8 ? size + 1 : size};
  }

  void store(std::span<const float> head, Side side, std::span<float> slot) const {
    std::ranges::transform(head, slot.begin(), [&](float x) {
      x = cacheable(x);
      return cache_type_ == CacheType::f16 ? to_float(to_half(x)) : x;
    });
    if (cache_type_ != CacheType::q8) return;
    const std::span<float> quants = slot.first(head.size());
    if (side == kKey) hadamard(quants);
    const int growth = side == kKey ? hadamard_size(static_cast<int>(head.size())) : 1;
    const Quantized rounded(quants);
    std::ranges::copy(rounded.quants, quants.begin());
    slot.back() = to_float(to_half(rounded.scale / static_cast<float>(growth)));
  }

  void add_pass(int row, int head, const Visible& visible, int rope, OnlineSoftmax& softmax) const {
    if (visible.first > visible.last) return;
    const Rotation rotation = step_.rotation(rope, row);
    const float scale = shape_.scale * rotation.query_factor;
    std::vector<float> floats = rotate(head_of(op_.query, row, head, shape_.head_size), rotation);
    for (float& x : floats) x *= scale;
    if (cache_type_ == CacheType::q8) hadamard(floats);
    const Query query(floats, cache_type_);
    floats.clear();
    if (op_.latent_query) {
      for (const float x : head_of(*op_.latent_query, row, head, shape_.value_size)) {
        floats.push_back(x * scale);
      }
    }
    const Query latent_query(floats, cache_type_);

    const int kv_head = head / (shape_.heads / shape_.kv_heads);
    std::vector<OnlineSoftmax::Entry> split;
    for (int at = visible.first; at <= visible.last; ++at) {
      const std::span<const float> value = cached(row, at, kValue, kv_head);
      float score = query.score_of(cached(row, at, kKey, kv_head));
      if (op_.latent_query) score = latent_query.score_of(value, score);
      score = soft_cap(score, shape_.score_cap);
      if (op_.bias) {
        score += position_bias(*op_.bias, step_.weights().vector(op_.bias->table), head,
                               at - visible.from);
      }
      split.push_back({at, score, value});
      if (at < visible.last && (at + 1) % kSplitTokens != 0) continue;
      softmax.add_split(split);
      split.clear();
    }
  }

  const HostExecutor& step_;
  const program::Attention& op_;
  const program::Attention::Shape& shape_;
  CacheType cache_type_;
};

}  // namespace

std::int64_t page_bytes(const program::CacheLayout& cache) {
  std::int64_t floats = 0;
  for (const program::CacheGroup& group : cache.groups) {
    floats = std::max(floats, group.heads * token_floats(group));
  }
  return std::int64_t{sizeof(float)} * kPageTokens * floats;
}

void attend(const HostExecutor& step, const program::Attention& op, CacheType cache_type) {
  const AttentionStep attention(step, op, cache_type);
  for (int row = 0; op.stores && row < step.rows(); ++row) {
    for (int head = 0; head < op.shape.kv_heads; ++head) attention.store(row, head);
  }
  for (int row = 0; op.attends && row < step.rows(); ++row) {
    for (int head = 0; head < op.shape.heads; ++head) attention.attend(row, head);
  }
}

}  // namespace plait::backend::reference
