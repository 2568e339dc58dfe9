// What every kernel starts with.
#include "gpu/kernels/interface.glsl"

// Declares the kernel's parameters, which it reads as `op`.
#define TAKES(Type) PARAMETERS(Type fields;)
#define op p.fields

CONST int kThreads = 128;
CONST int kBlock = 32;
CONST int kPage = 16;
CONST uint kInfinityBits = 0x7F800000u;

FN int thread() { return int(THREAD); }
FN int row_at(int row) { return kStepHeaderWords + row * kRowWords; }
FN int strips_of(int head_size) { return int(uint(head_size + kStripSize - 1) / uint(kStripSize)); }

// Compilers may assume that floats are finite, so these look at the bits.
FN uint magnitude_bits(float x) { return floatBitsToUint(x) & 0x7FFFFFFFu; }
FN bool is_finite(float x) { return magnitude_bits(x) < kInfinityBits; }
FN float not_a_number() { return uintBitsToFloat(OPAQUE(0x7FC00000u)); }

// Maps a float to an integer that sorts in the same order.
FN uint level_of(float x) {
  const uint bits = magnitude_bits(x) == 0u ? 0u : floatBitsToUint(x);
  return bits >= 0x80000000u ? ~bits : bits | 0x80000000u;
}

// The result stays in the range where dividing by it is accurate, and is never subnormal.
FN float bounded_exp(float x) { return x < -64.0f ? 0.0f : exp(min(x, 80.0f)); }

FN float times_sigmoid(float x, float logit) {
  precise float result = x / (1.0f + bounded_exp(-logit));
  return result;
}

FN float relu(float x) { return x < 0.0f ? 0.0f : x; }

// This has the activations that fit an epilogue. backend/arithmetic.h explains the constants.
FN float activate(int activation, float x) {
  if (activation >= kRelu) {
    precise float result = relu(x) * (activation == kRelu ? 1.0f : relu(x));
    return result;
  }
  if (activation == kGeluErf) {
    precise float t = 1.0f / fma(abs(x), 0.231641888f, 1.0f);
    precise float tail = fma(fma(0.530702715f, t, -0.726576014f), t, 0.710706871f);
    tail = fma(fma(tail, t, -0.142248368f), t, 0.127414796f) * t * bounded_exp(x * x * -0.5f);
    precise float result = x * (x > 0.0f ? 1.0f - tail : tail);
    return result;
  }
  precise float cubic = x * fma(x * x, 0.0713548163f, 1.59576912f);
  return activation == kNoActivation ? x : times_sigmoid(x, activation == kSilu ? x : cubic);
}

// A value that is not finite stays so, for the engine to notice.
FN float soft_cap(float x, float cap) {
  if (cap == 0.0f) return x;
  precise float decay = bounded_exp(x * (-2.0f / cap));
  precise float capped = (1.0f - decay) / (1.0f + decay) * cap;
  return is_finite(x) ? capped : not_a_number();
}
