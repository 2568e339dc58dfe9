#include "base/math.h"

#include <gtest/gtest.h>

#include <limits>
#include <random>

#include "base/half.h"

namespace plait {
namespace {

TEST(Math, AgreesWithTheCLibrary) {
  std::mt19937 random(1);
  const auto between = [&](double least, double most) {
    return std::uniform_real_distribution(least, most)(random);
  };
  for (int trial = 0; trial < 20000; ++trial) {
    const auto x = static_cast<float>(between(math::kExpMin, math::kExpMax));
    ASSERT_NEAR(math::exp(x) / std::exp(double{x}), 1, 3e-7) << x;
    const double positive = std::exp(between(-30, 30));
    ASSERT_NEAR(math::log(positive), std::log(positive), 1e-14) << positive;
    const double exponent = between(-1, 1);
    ASSERT_NEAR(math::pow(positive, exponent) / std::pow(positive, exponent), 1, 2e-14);
    const double angle = between(-2e6, 2e6);
    // MinGW's sin() is inexact far from 0, so whole turns are taken off, with 2 pi in two parts.
    const long double turns = std::round(angle / 6.283185307179586);
    const long double rest = angle - turns * 0x1.921fb544p+2L - turns * 2.430840202602477e-10L;
    ASSERT_NEAR(math::sine_cosine(angle).sine, std::sin(rest), 1e-15) << angle;
    ASSERT_NEAR(math::sine_cosine(angle).cosine, std::cos(rest), 1e-15) << angle;
  }
}

TEST(Math, ExpIsExactAtZeroAndFiniteEverywhere) {
  EXPECT_EQ(math::exp(0), 1);
  EXPECT_EQ(math::exp(-std::numeric_limits<float>::infinity()), 0);
  EXPECT_EQ(math::exp(std::nanf("")), 0);
  EXPECT_TRUE(std::isfinite(math::exp(1e30F)));
}

TEST(Half, EveryFiniteValueDecodesByTheStandardAndRoundsToEven) {
  for (int bits = 0; bits < 0x7BFF; ++bits) {
    const int exponent = bits >> 10;
    const int fraction = bits & 1023;
    const float value =
        std::ldexp(exponent > 0 ? 1024.0F + fraction : fraction, std::max(exponent, 1) - 25);
    ASSERT_EQ(to_float(Half(bits)), value);
    ASSERT_EQ(to_half(-value), Half(bits | 0x8000));
    const float tie = (value + to_float(Half(bits + 1))) / 2;
    ASSERT_EQ(to_half(tie), Half(bits + bits % 2));
    ASSERT_EQ(to_half(std::nextafter(tie, 1e9F)), Half(bits + 1));
  }
  EXPECT_EQ(to_half(65519.0F), Half(0x7BFF));
  EXPECT_TRUE(std::isinf(to_float(to_half(65520.0F))));
  EXPECT_TRUE(std::isnan(to_float(to_half(std::nanf("")))));
}

}  // namespace
}  // namespace plait
