#include "backend/reference/reference_math.h"

#include <array>
#include <limits>

#include "backend/arithmetic.h"
#include "base/half.h"
#include "base/math.h"
#include "program/panel.h"

namespace plait::backend::reference {
namespace {
using program::kBlockColumns;

constexpr float kMinusInfinity = -std::numeric_limits<float>::infinity();

using Lanes = std::array<float, kSumLanes>;

float sum_of(Lanes lanes) {
  for (int half = kSumLanes / 2; half > 0; half /= 2) {
    for (int lane = 0; lane < half; ++lane) lanes[lane] += lanes[lane + half];
  }
  return lanes[0];
}

float gelu_erf(float x) {
  const float t = 1 / std::fma(std::abs(x), kTailSlope, 1.0F);
  float polynomial = kTailPolynomial[0];
  for (size_t term = 1; term < kTailPolynomial.size(); ++term) {
    polynomial = std::fma(polynomial, t, kTailPolynomial[term]);
  }
  const float tail = polynomial * t * math::exp(x * x * -0.5F);
  return x * (x > 0 ? 1 - tail : tail);
}

}  // namespace

float activate(program::Activation activation, float x) {
  switch (activation) {
    case program::Activation::silu:
      return x / (1 + math::exp(-x));
    case program::Activation::gelu_tanh:
      return x / (1 + math::exp(-(x * std::fma(x * x, kGeluCubic, kGeluLinear))));
    case program::Activation::gelu_erf:
      return gelu_erf(x);
    case program::Activation::none:
      break;
  }
  return x;
}

float gated(const program::Experts::Rule& rule, float gate, float up) {
  if (rule.clamp) {
    const auto [limit, slope] = *rule.clamp;
    gate = std::min(gate, limit) * slope;
    up = (std::clamp(up, -limit, limit) + 1) / slope;
  }
  return activate(rule.activation, gate) * up;
}

float combine(program::Combine::Kind kind, float left, float right) {
  if (kind == program::Combine::Kind::gate) return left / (1 + math::exp(-right));
  return kind == program::Combine::Kind::add ? left + right : left * right;
}

float soft_cap(float x, float cap) {
  if (cap == 0) return x;
  const float decay = math::exp(x * (-2 / cap));
  return std::fma(x, 0.0F, (1 - decay) / (1 + decay) * cap);
}

float sum_of_squares(std::span<const float> values, float centre) {
  Lanes squares{};
  for (size_t at = 0; at < values.size(); ++at) {
    const float x = values[at] - centre;
    squares[at % kSumLanes] = std::fma(x, x, squares[at % kSumLanes]);
  }
  return sum_of(squares);
}

void normalize(const program::Norm& norm, std::span<const float> in, const float* gain,
               const float* bias, std::span<float> out) {
  const auto count = static_cast<float>(in.size());
  float mean = 0;
  if (norm.kind == program::Norm::Kind::layer) {
    Lanes sums{};
    for (size_t at = 0; at < in.size(); ++at) sums[at % kSumLanes] += in[at];
    mean = sum_of(sums) / count;
  }
  const float factor = 1 / std::sqrt(sum_of_squares(in, mean) / count + norm.epsilon);
  for (size_t at = 0; at < in.size(); ++at) {
    out[at] = std::fma((in[at] - mean) * factor, gain[at], bias != nullptr ? bias[at] : 0);
  }
}

Rounded::Rounded(std::span<const float> values) {
  float most = 0;
  for (const float x : values) most = most > std::abs(x) ? most : std::abs(x);
  scale = most / kMaxActivationCode;
  const float inverse = most > kNegligibleActivation ? kMaxActivationCode / most : 0;
  for (const float x : values) {
    const float quant = std::fma(x, inverse, math::kRoundingShift) - math::kRoundingShift;
    quants.push_back(std::isfinite(quant) ? static_cast<int>(quant) : 0);
  }
}

MatMulInput::MatMulInput(std::span<const float> values) : values_(values) {
  for (size_t first = 0; first < values.size(); first += kBlockColumns) {
    const Rounded block(values.subspan(first, kBlockColumns));
    scales_.push_back(block.scale);
    codes_.insert(codes_.end(), block.quants.begin(), block.quants.end());
  }
}

float MatMulInput::dot(const program::WeightFormat& format, const std::byte* panel, int row) const {
  float sum = 0;
  if (format.is_float()) {
    std::vector<float> weights(values_.size());
    program::read_row(format, panel, row, weights);
    for (size_t at = 0; at < weights.size(); ++at) sum = std::fma(weights[at], values_[at], sum);
    return sum;
  }
  for (int block = 0; block < std::ssize(scales_); ++block) {
    const program::BlockRow weights = program::read_block_row(format, panel, row, block);
    for (int group = 0; group < kBlockColumns / format.group; ++group) {
      int products = 0;
      int quants = 0;
      for (int at = group * format.group; at < (group + 1) * format.group; ++at) {
        products += (weights.quants[at] - format.zero_point()) * codes_[block * kBlockColumns + at];
        quants += codes_[block * kBlockColumns + at];
      }
      sum = std::fma(static_cast<float>(products), weights.scales[group] * scales_[block], sum);
      if (format.has_offset) {
        sum = std::fma(weights.offsets[group], static_cast<float>(quants) * scales_[block], sum);
      }
    }
  }
  return sum;
}

std::vector<float> rotate(std::span<const float> head, std::span<const float> rotation) {
  std::vector<float> turned(head.begin(), head.end());
  const size_t pairs = rotation.size() / 2;
  for (size_t at = 0; at < pairs; ++at) {
    const float cosine = rotation[at];
    const float sine = rotation[pairs + at];
    turned[at] = head[at] * cosine - head[pairs + at] * sine;
    turned[pairs + at] = head[pairs + at] * cosine + head[at] * sine;
  }
  return turned;
}

float cacheable(float value) {
  value = value > -kMaxHalf ? value : -kMaxHalf;
  return value < kMaxHalf ? value : kMaxHalf;
}

void spread(std::span<float> head) {
  const auto size = static_cast<int>(head.size());
  for (int distance = 1; distance < spread_width(size); distance *= 2) {
    for (int at = 0; at < size; ++at) {
      if ((at & distance) != 0) continue;
      const float difference = head[at] - head[at + distance];
      head[at] += head[at + distance];
      head[at + distance] = difference;
    }
  }
}

Softmax::Softmax(std::vector<float> scaled_query, float score_cap, CacheType cache_type)
    : query_(std::move(scaled_query)),
      score_cap_(score_cap),
      most_(kMinusInfinity),
      sums_(query_.size()) {
  if (cache_type != CacheType::q8) return;
  spread(query_);
  for (std::span<const float> rest = query_; !rest.empty();) {
    const size_t count = std::min<size_t>(rest.size(), kBlockColumns);
    query_blocks_.emplace_back(rest.first(count));
    rest = rest.subspan(count);
  }
}

float Softmax::score_of(std::span<const float> key) const {
  float score = 0;
  if (query_blocks_.empty()) {
    for (size_t at = 0; at < key.size(); ++at) score = std::fma(query_[at], key[at], score);
    return score;
  }
  size_t at = 0;
  for (const Rounded& block : query_blocks_) {
    int products = 0;
    for (const int quant : block.quants) products += quant * static_cast<int>(key[at++]);
    score = std::fma(static_cast<float>(products), block.scale, score);
  }
  return score * key.back();
}

void Softmax::add_sink(float score) {
  most_ = score;
  total_ = 1;
}

void Softmax::add(int position, std::span<const float> key, std::vector<float> value) {
  if (position % kPieceTokens == 0 && !piece_.empty()) fold_piece();
  piece_.push_back({position, soft_cap(score_of(key), score_cap_), std::move(value)});
}

std::vector<float> Softmax::mix_floats(std::span<const float> shares) const {
  std::vector<float> sums(sums_.size());
  for (size_t entry = 0; entry < piece_.size(); ++entry) {
    for (size_t at = 0; at < sums.size(); ++at) {
      sums[at] = std::fma(shares[entry], piece_[entry].value[at], sums[at]);
    }
  }
  return sums;
}

// Blocks of shares end at multiples of 32 positions.
std::vector<float> Softmax::mix_codes(std::span<const float> shares) const {
  std::vector<float> sums(sums_.size());
  std::vector<float> factors;
  for (size_t last = 0; last < piece_.size(); ++last) {
    factors.push_back(shares[last] * piece_[last].value.back());
    if (last + 1 < piece_.size() && piece_[last + 1].position % kBlockColumns != 0) continue;
    const Rounded block(factors);
    for (size_t at = 0; at < sums.size(); ++at) {
      int products = 0;
      const Entry* entry = &piece_[last + 1 - factors.size()];
      for (const int quant : block.quants) products += quant * static_cast<int>(entry++->value[at]);
      sums[at] = std::fma(static_cast<float>(products), block.scale, sums[at]);
    }
    factors.clear();
  }
  return sums;
}

void Softmax::fold_piece() {
  float piece_most = kMinusInfinity;
  for (const Entry& entry : piece_) piece_most = std::max(piece_most, entry.score);
  Lanes piece_total{};
  std::vector<float> shares;
  for (const Entry& entry : piece_) {
    shares.push_back(math::exp(entry.score - piece_most));
    piece_total[entry.position % kSumLanes] += shares.back();
  }
  const std::vector<float> piece_sums =
      query_blocks_.empty() ? mix_floats(shares) : mix_codes(shares);
  piece_.clear();

  const float most = std::max(most_, piece_most);
  const float old_weight = math::exp(most_ - most);
  const float new_weight = math::exp(piece_most - most);
  most_ = most;
  total_ = std::fma(total_, old_weight, sum_of(piece_total) * new_weight);
  for (size_t at = 0; at < sums_.size(); ++at) {
    sums_[at] = std::fma(sums_[at], old_weight, piece_sums[at] * new_weight);
  }
}

void Softmax::finish(std::span<float> out) {
  fold_piece();
  const float inverse = 1 / total_;
  for (size_t at = 0; at < sums_.size(); ++at) out[at] = sums_[at] * inverse;
}

}  // namespace plait::backend::reference
