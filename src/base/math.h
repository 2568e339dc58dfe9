// Elementary functions with the same bits on every machine, which the C library does not promise.
// Vector kernels repeat `exp` step for step, so its constants are public.
#pragma once
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

namespace plait::math {

// Below this, exp gives 0. Multiplying two of its results then makes no slow subnormal number.
inline constexpr float kExpMin = -64.0F;
inline constexpr float kExpMax = 88.0F;
inline constexpr float kLog2E = 1.44269504F;
inline constexpr float kLn2High = 0.693145752F;  // It has few bits, so its multiples are exact.
inline constexpr float kLn2Low = 1.42860677e-6F;
inline constexpr float kRoundingShift = 0x1.8p23F;  // Adding it rounds to an integer.
// This approximates e^r on |r| <= ln 2 / 2, highest power first.
inline constexpr std::array<float, 6> kExpPolynomial = {
    8.29031426e-3F, 4.18979377e-2F, 1.66676357e-1F, 4.99991506e-1F, 9.99999702e-1F, 1.0F};

// Uses Cody-Waite range reduction and a polynomial. The relative error is under 3e-7. NaN gives 0.
inline float exp(float x) {
  if (!(x >= kExpMin)) return 0;
  x = std::min(x, kExpMax);
  const float shifted = std::fma(x, kLog2E, kRoundingShift);
  const float n = shifted - kRoundingShift;
  const float r = std::fma(n, -kLn2Low, std::fma(n, -kLn2High, x));
  float power = kExpPolynomial[0];
  for (size_t term = 1; term < kExpPolynomial.size(); ++term) {
    power = std::fma(power, r, kExpPolynomial[term]);
  }
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(power) +
                              (std::bit_cast<std::uint32_t>(shifted) << 23));
}

// These three are accurate to about 1e-15.
double log(double x);  // x must be positive and normal.
double pow(double base, double exponent);

struct SineCosine {
  double sine;
  double cosine;
};
SineCosine sine_cosine(double radians);  // |radians| may be up to 1e8.

}  // namespace plait::math
