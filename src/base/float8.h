// 8-bit floats as storage types.
#pragma once
#include <bit>
#include <cstdint>
#include <limits>

#include "base/half.h"

namespace plait {

enum class E4M3 : std::uint8_t {};  // It has no infinity, and one NaN for each sign.
enum class E5M2 : std::uint8_t {};  // The top half of a Half.
enum class E8M0 : std::uint8_t {};  // Two to the power of the byte less 127.

inline float to_float(E4M3 value) {
  const auto bits = static_cast<std::uint32_t>(value);
  const std::uint32_t nan = (bits & 0x7FU) == 0x7FU ? 0x7E00U : 0;
  // Half's exponent has a bias that is greater by 8.
  return 256 * to_float(static_cast<Half>((bits & 0x80U) << 8 | (bits & 0x7FU) << 7 | nan));
}

inline float to_float(E5M2 value) {
  return to_float(static_cast<Half>(static_cast<std::uint32_t>(value) << 8));
}

inline float to_float(E8M0 value) {
  const auto bits = static_cast<std::uint32_t>(value);
  if (bits == 0xFFU) return std::numeric_limits<float>::quiet_NaN();
  return bits == 0 ? 0x1p-127F : std::bit_cast<float>(bits << 23);
}

}  // namespace plait
