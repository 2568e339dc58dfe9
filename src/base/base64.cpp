#include "base/base64.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

namespace plait {
namespace {

constexpr std::string_view kBase64Digits =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

// A sign's value as a digit, or one of these.
constexpr std::int8_t kNoDigit = -1;
constexpr std::int8_t kSkipped = -2;
constexpr std::int8_t kPadding = -3;
using Base64Values = std::array<std::int8_t, 256>;

constexpr Base64Values kStandardValues = [] {
  Base64Values values{};
  values.fill(kNoDigit);
  for (std::int8_t value = 0; value < 64; ++value) {
    values[static_cast<unsigned char>(kBase64Digits[value])] = value;
  }
  return values;
}();

constexpr Base64Values kAnyValues = [] {
  Base64Values values = kStandardValues;
  values['-'] = values['+'];
  values['_'] = values['/'];
  values[' '] = values['\t'] = values['\n'] = values['\r'] = kSkipped;
  values['='] = kPadding;
  return values;
}();

std::optional<std::string> decode_base64(std::string_view text, const std::int8_t* values) {
  std::string bytes(text.size() / 4 * 3 + 2, '\0');
  char* out = bytes.data();
  std::uint32_t group = 0;
  int bits = 0;
  for (const char sign : text) {
    const std::int8_t value = values[static_cast<unsigned char>(sign)];
    if (value == kNoDigit) return std::nullopt;
    if (value == kPadding) bits = 0;
    if (value < 0) continue;
    group = group << 6 | static_cast<std::uint8_t>(value);
    bits += 6;
    if (bits < 8) continue;
    bits -= 8;
    *out++ = static_cast<char>(group >> bits & 0xFF);
  }
  bytes.resize(out - bytes.data());
  return bytes;
}

}  // namespace

std::string to_base64(std::span<const std::byte> bytes) {
  std::string text;
  text.reserve((bytes.size() + 2) / 3 * 4);
  for (size_t at = 0; at < bytes.size(); at += 3) {
    const size_t count = std::min<size_t>(3, bytes.size() - at);
    std::uint32_t group = 0;
    for (size_t byte = 0; byte < count; ++byte) {
      group |= std::to_integer<std::uint32_t>(bytes[at + byte]) << (16 - 8 * byte);
    }
    for (size_t digit = 0; digit < 4; ++digit) {
      text += digit <= count ? kBase64Digits[group >> (18 - 6 * digit) & 63] : '=';
    }
  }
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  return decode_base64(text.substr(0, text.find_last_not_of('=') + 1), kStandardValues.data());
}

std::optional<std::string> from_any_base64(std::string_view text) {
  return decode_base64(text, kAnyValues.data());
}

}  // namespace plait
