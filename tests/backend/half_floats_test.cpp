// The kernels' conversions of half floats, which some instruction sets have to do with integers.
#include <gtest/gtest.h>

#include <cmath>
#include <vector>

#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/kernels.h"
#include "base/half.h"

namespace plait::backend {
namespace {

TEST(HalfFloats, EveryWeightKeepsItsValueOrStaysNonFinite) {
  using program::kBlockColumns;
  using program::kPanelRows;
  const std::array<float, kBlockColumns> inputs = {1};
  for (const std::string_view name : cpu_instruction_sets()) {
    for (int first = 0; first < 1 << 16; first += kPanelRows) {
      std::array<Half, kBlockColumns * kPanelRows> panel{};
      for (int row = 0; row < kPanelRows; ++row) panel[row] = static_cast<Half>(first + row);
      std::array<float, kPanelRows> sums{};
      choose_instruction_set(name).kernels()->matmul(
          {.format = &program::kF16,
           .first_panel = std::as_bytes(std::span(panel)).data(),
           .panels = 1,
           .columns = kBlockColumns,
           .tokens = 1,
           .floats = inputs.data(),
           .sums = sums.data()});
      for (int row = 0; row < kPanelRows; ++row) {
        const float expected = to_float(panel[row]);
        ASSERT_TRUE(std::isfinite(expected) ? sums[row] == expected : !std::isfinite(sums[row]))
            << name << " reads " << first + row << " as " << sums[row];
      }
    }
  }
}

TEST(HalfFloats, TheCacheRoundsEveryTieToEven) {
  constexpr cpu::HeadLayout kLayout{8, 8, CacheType::f16};
  std::vector<Half> page(kLayout.bytes() / sizeof(Half));
  const std::span<const Half> stored = std::span(page).subspan(kLayout.values_at() / sizeof(Half));
  for (const std::string_view name : cpu_instruction_sets()) {
    for (int low = 0; to_float(static_cast<Half>(low)) < kMaxHalf; ++low) {
      const float exact = to_float(static_cast<Half>(low));
      const float tie = (exact + to_float(static_cast<Half>(low + 1))) / 2;
      const float below = std::nextafter(tie, 0.0F);
      const float above = std::nextafter(tie, kMaxHalf);
      const std::array values = {exact, below, tie, above, -exact, -below, -tie, -above};
      const std::array expected = {low, low, low + low % 2, low + 1};
      choose_instruction_set(name).kernels()->store(
          kLayout, values.data(), values.data(), std::as_writable_bytes(std::span(page)).data(), 0);
      for (int at = 0; at < std::ssize(values); ++at) {
        ASSERT_EQ(static_cast<int>(stored[at]), expected[at % 4] | at / 4 << 15) << name;
      }
    }
  }
}

}  // namespace
}  // namespace plait::backend
