// 16-bit floats as storage types. Arithmetic on them happens in float.
#pragma once
#include <bit>
#include <cstdint>

namespace plait {

enum class Half : std::uint16_t {};      // IEEE binary16.
enum class BFloat16 : std::uint16_t {};  // The top half of a float.

inline constexpr float kMaxHalf = 65504.0F;

inline float to_float(float value) { return value; }

inline float to_float(BFloat16 value) {
  return std::bit_cast<float>(static_cast<std::uint32_t>(value) << 16);
}

// Uses masks in place of branches, so that loops over it vectorize.
inline float to_float(Half value) {
  const auto bits = static_cast<std::uint32_t>(value);
  const auto magnitude = static_cast<std::int32_t>(bits & 0x7FFFU);
  const std::uint32_t is_small = -static_cast<std::uint32_t>(magnitude < 0x400);
  const std::uint32_t is_special = -static_cast<std::uint32_t>(magnitude >= 0x7C00);
  const auto small = std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  const std::uint32_t large = ((magnitude << 13) + (112U << 23)) | (is_special & 0x7F800000U);
  return std::bit_cast<float>((small & is_small) | (large & ~is_small) | (bits & 0x8000U) << 16);
}

// Rounds to nearest, ties away from zero.
inline BFloat16 to_bfloat16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const bool is_nan = (bits & 0x7FFFFFFFU) > 0x7F800000U;
  return static_cast<BFloat16>(is_nan ? 0x7FC0U : (bits + 0x8000U) >> 16);
}

// Rounds to nearest, ties to even, as conversion instructions do.
inline Half to_half(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t magnitude = bits & 0x7FFFFFFFU;
  std::uint32_t result = 0;
  if (magnitude > 0x7F800000U) {
    result = 0x7E00U;
  } else if (magnitude >= 0x477FF000U) {
    result = 0x7C00U;
  } else if (magnitude < 0x38800000U) {
    // The sum's last place is worth 2^-24, so the adder does the rounding of subnormals.
    result = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3F000000U;
  } else {
    result = (magnitude - (112U << 23) + 0xFFFU + (magnitude >> 13 & 1U)) >> 13;
  }
  return static_cast<Half>(result | (bits >> 16 & 0x8000U));
}

}  // namespace plait
