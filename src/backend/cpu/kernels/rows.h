// Kernels that work along one token's row.
#pragma once
#include "backend/cpu/kernels/vectors.h"

namespace plait::backend::cpu::PLAIT_ISA {

inline void normalize(const program::Norm& norm, std::span<const float> in, const float* gain,
                      const float* bias, float* out) {
  const Range row{0, static_cast<int>(in.size())};
  const int padded = round_up(row.end, program::kBlockColumns);
  const auto count = static_cast<float>(row.end);
  const float* x = in.data();

  float mean = 0;
  if (norm.kind == program::Norm::Kind::layer) {
    LaneSums sums{};
    for (int at = 0; at < padded; at += kSumLanes) {
      PLAIT_UNROLL
      for (int part = 0; part < kSumVectors; ++part) {
        sums.parts[part] += load(x + at + part * kLanes);
      }
    }
    mean = sum_of(sums) / count;
  }
  LaneSums squares{};
  for (int at = 0; at < padded; at += kSumLanes) {
    PLAIT_UNROLL
    for (int part = 0; part < kSumVectors; ++part) {
      const int first = at + part * kLanes;
      const Floats centred = keep(load(x + first) - mean, first, row, 0);
      squares.parts[part] = fma(centred, centred, squares.parts[part]);
    }
  }
  const float factor = 1 / std::sqrt(sum_of(squares) / count + norm.epsilon);
  for (int at = 0; at < padded; at += kLanes) {
    const Floats shift = bias != nullptr ? load(bias + at) : Floats{};
    store(out + at, fma((load(x + at) - mean) * factor, load(gain + at), shift));
  }
}

template <size_t terms>
PLAIT_INLINE Floats polynomial_at(const std::array<float, terms>& coefficients, Floats x) {
  Floats sum = splat(coefficients[0]);
  PLAIT_UNROLL
  for (size_t term = 1; term < terms; ++term) sum = fma(sum, x, splat(coefficients[term]));
  return sum;
}

PLAIT_INLINE Floats relu(Floats x) { return x < 0.0F ? Floats{} : x; }

PLAIT_INLINE Floats gelu_erf(Floats x) {
  const Floats t = 1 / fma(abs(x), splat(kTailSlope), splat(1));
  const Floats tail = polynomial_at(kTailPolynomial, t) * t * exp(x * x * -0.5F);
  return x * (x > 0.0F ? 1 - tail : tail);
}

// The activation must fit an epilogue.
PLAIT_INLINE Floats activate(program::Activation activation, Floats x) {
  if (activation == program::Activation::none) return x;
  if (activation >= program::Activation::relu) {
    return activation == program::Activation::relu ? relu(x) : relu(x) * relu(x);
  }
  if (activation == program::Activation::gelu_erf) return gelu_erf(x);
  const Floats logit = activation == program::Activation::silu
                           ? x
                           : x * fma(x * x, splat(kGeluCubic), splat(kGeluLinear));
  return x / (1 + exp(min(splat(math::kExpMax), -logit)));
}

PLAIT_INLINE Floats activate_alone(program::Activation activation, Floats x) {
  if (fits_an_epilogue(activation)) return activate(activation, x);
  if (activation == program::Activation::tanh) return soft_cap(x, 1);
  if (activation == program::Activation::exp) return exp(min(splat(math::kExpMax), x));
  if (activation == program::Activation::sigmoid) {
    return 1 / (1 + exp(min(splat(math::kExpMax), -x)));
  }
  const Floats t = exp(-abs(x));
  const Floats s = t / (2 + t);
  return fma(polynomial_at(kLogPolynomial, s * s), s, relu(x));
}

inline void activate_row(program::Activation activation, std::span<const float> in, float* out) {
  for (size_t at = 0; at < in.size(); at += kLanes) {
    store(out + at, activate_alone(activation, load(&in[at])));
  }
}

inline void combine(program::Combine::Kind kind, std::span<const float> left, const float* right,
                    float* out) {
  for (size_t at = 0; at < left.size(); at += kLanes) {
    const Floats a = load(&left[at]);
    const Floats b = load(right + at);
    if (kind == program::Combine::Kind::gate) {
      store(out + at, a / (1 + exp(min(splat(math::kExpMax), -b))));
    } else if (kind == program::Combine::Kind::subtract) {
      store(out + at, a - b);
    } else {
      store(out + at, kind == program::Combine::Kind::add ? a + b : a * b);
    }
  }
}

inline void scale_row(const program::Scale& op, std::span<const float> in, float* out) {
  for (size_t at = 0; at < in.size(); at += kLanes) {
    const Floats x = load(&in[at]) * op.factor;
    store(out + at, op.cap == 0 ? x : soft_cap(x, op.cap));
  }
}

inline void rotate(std::span<const float> head, const Rotation& rotation, float scale,
                   float* __restrict out) {
  const std::span<const float> turns = rotation.cosines_and_sines;
  const size_t pairs = turns.size() / 2;
  const auto turn = [&](size_t pair, size_t low, size_t high) {
    out[low] = (head[low] * turns[pair] - head[high] * turns[pairs + pair]) * scale;
    out[high] = (head[high] * turns[pair] + head[low] * turns[pairs + pair]) * scale;
  };
  if (rotation.interleaved) {
    for (size_t pair = 0; pair < pairs; ++pair) turn(pair, 2 * pair, 2 * pair + 1);
  } else {
    for (size_t pair = 0; pair < pairs; ++pair) turn(pair, pair, pairs + pair);
  }
  size_t at = 2 * pairs;
  for (; at + kLanes <= head.size(); at += kLanes) store(out + at, load(&head[at]) * scale);
  for (; at < head.size(); ++at) out[at] = head[at] * scale;
}

}  // namespace plait::backend::cpu::PLAIT_ISA
