#include "base/math.h"

#include <numbers>

// These functions use plain multiplies and adds in a fixed order, since IEEE 754 defines each
// result exactly.
namespace plait::math {
namespace {

double round_to_integer(double x) { return (x + 0x1.8p52) - 0x1.8p52; }

// Sums the first `terms` terms of 1/first! + x/(first + step)! + x^2/(first + 2 step)! + ...
template <int first, int step, int terms>
double factorial_series(double x) {
  static constexpr auto kCoefficients = [] {
    std::array<double, terms> coefficients{};
    for (int term = 0; term < terms; ++term) {
      double factorial = 1;
      for (int factor = 2; factor <= first + term * step; ++factor) factorial *= factor;
      coefficients[terms - 1 - term] = 1 / factorial;
    }
    return coefficients;
  }();
  double sum = 0;
  for (const double coefficient : kCoefficients) sum = sum * x + coefficient;
  return sum;
}

}  // namespace

double log(double x) {
  // x = m 2^e with m near 1, and log m = 2 atanh((m - 1) / (m + 1)).
  const auto bits = std::bit_cast<std::int64_t>(x);
  const std::int64_t exponent = (bits - std::bit_cast<std::int64_t>(std::numbers::sqrt2 / 2)) >> 52;
  const auto mantissa = std::bit_cast<double>(bits - exponent * (std::int64_t{1} << 52));
  const double ratio = (mantissa - 1) / (mantissa + 1);
  const double square = ratio * ratio;
  double sum = 0;
  for (const double coefficient :
       {1. / 19, 1. / 17, 1. / 15, 1. / 13, 1. / 11, 1. / 9, 1. / 7, 1. / 5, 1. / 3, 1.}) {
    sum = sum * square + coefficient;
  }
  return static_cast<double>(exponent) * std::numbers::ln2 + 2 * ratio * sum;
}

double pow(double base, double exponent) {
  const double power = exponent * log(base);
  const double twos = round_to_integer(power * std::numbers::log2e);
  return std::ldexp(factorial_series<0, 1, 14>(power - twos * std::numbers::ln2),
                    static_cast<int>(twos));
}

SineCosine sine_cosine(double radians) {
  // These two add up to pi / 2. The first has 25 bits, so its multiples are exact.
  constexpr double kHalfPiHigh = 0x1.921FB5p0;
  constexpr double kHalfPiLow = 0x1.110B4611A6263p-26;
  const double quarters = round_to_integer(radians * (2 / std::numbers::pi));
  const double rest = (radians - quarters * kHalfPiHigh) - quarters * kHalfPiLow;
  const double sine = rest * factorial_series<1, 2, 8>(-rest * rest);
  const double cosine = factorial_series<0, 2, 9>(-rest * rest);
  switch (static_cast<std::int64_t>(quarters) & 3) {
    case 0:
      return {sine, cosine};
    case 1:
      return {cosine, -sine};
    case 2:
      return {-sine, -cosine};
    default:
      return {-cosine, sine};
  }
}

}  // namespace plait::math
