#include "backend/reference/reference_math.h"

#include "backend/arithmetic.h"
#include "base/half.h"
#include "base/math.h"
#include "program/panel.h"

namespace plait::backend::reference {
namespace {
using program::kBlockColumns;

float polynomial_at(std::span<const float> coefficients, float x) {
  float sum = coefficients[0];
  for (const float coefficient : coefficients.subspan(1)) sum = std::fma(sum, x, coefficient);
  return sum;
}

float relu(float x) { return x < 0 ? 0 : x; }

float softplus_by_series(float x) {
  const float t = math::exp(-std::abs(x));
  const float s = t / (2 + t);
  return std::fma(polynomial_at(kLogPolynomial, s * s), s, relu(x));
}

float gelu_erf(float x) {
  const float t = 1 / std::fma(std::abs(x), kTailSlope, 1.0F);
  const float tail = polynomial_at(kTailPolynomial, t) * t * math::exp(x * x * -0.5F);
  return x * (x > 0 ? 1 - tail : tail);
}

}  // namespace

float sum_of(Lanes lanes) {
  for (int half = kSumLanes / 2; half > 0; half /= 2) {
    for (int lane = 0; lane < half; ++lane) lanes[lane] += lanes[lane + half];
  }
  return lanes[0];
}

float activate(program::Activation activation, float x) {
  switch (activation) {
    case program::Activation::silu:
      return x / (1 + math::exp(-x));
    case program::Activation::gelu_tanh:
      return x / (1 + math::exp(-(x * std::fma(x * x, kGeluCubic, kGeluLinear))));
    case program::Activation::gelu_erf:
      return gelu_erf(x);
    case program::Activation::relu:
      return relu(x);
    case program::Activation::relu_squared:
      return relu(x) * relu(x);
    case program::Activation::sigmoid:
      return 1 / (1 + math::exp(-x));
    case program::Activation::tanh:
      return soft_cap(x, 1);
    case program::Activation::exp:
      return math::exp(x);
    case program::Activation::softplus:
      return softplus_by_series(x);
    case program::Activation::quick_gelu:  // No op has it.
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
  if (kind == program::Combine::Kind::subtract) return left - right;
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

float sum_of_products(std::span<const float> left, const float* right) {
  Lanes sums{};
  for (size_t at = 0; at < left.size(); ++at) {
    sums[at % kSumLanes] = std::fma(left[at], right[at], sums[at % kSumLanes]);
  }
  return sum_of(sums);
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

Quantized::Quantized(std::span<const float> values) {
  float maximum = 0;
  for (const float x : values) maximum = maximum > std::abs(x) ? maximum : std::abs(x);
  scale = maximum / kMaxActivationQuant;
  const float inverse = maximum > kNegligibleActivation ? kMaxActivationQuant / maximum : 0;
  for (const float x : values) {
    const float quant = std::fma(x, inverse, math::kRoundingShift) - math::kRoundingShift;
    quants.push_back(std::isfinite(quant) ? static_cast<int>(quant) : 0);
  }
}

MatMulInput::MatMulInput(std::span<const float> values) : values_(values) {
  for (size_t first = 0; first < values.size(); first += kBlockColumns) {
    const Quantized block(values.subspan(first, kBlockColumns));
    scales_.push_back(block.scale);
    quants_.insert(quants_.end(), block.quants.begin(), block.quants.end());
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
  const int zero = format.zero_point();
  for (int block = 0; block < std::ssize(scales_); ++block) {
    const program::BlockRow weights = program::read_block_row(format, panel, row, block);
    for (int group = 0; group < kBlockColumns / format.group; ++group) {
      int dots = 0;
      int quants = 0;
      for (int at = group * format.group; at < (group + 1) * format.group; ++at) {
        dots += (weights.quants[at] - zero) * quants_[block * kBlockColumns + at];
        quants += quants_[block * kBlockColumns + at];
      }
      sum = std::fma(static_cast<float>(dots), weights.scales[group] * scales_[block], sum);
      if (format.has_offset) {
        sum = std::fma(weights.offsets[group], static_cast<float>(quants) * scales_[block], sum);
      }
    }
  }
  return sum;
}

}  // namespace plait::backend::reference
