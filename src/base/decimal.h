// std::from_chars() for base 10, which Emscripten's libc++ lacks for floats.
#pragma once
#include <charconv>
#include <string_view>
#include <type_traits>

#include "base/platform.h"

namespace plait {

// These have the contract of std::from_chars().
std::from_chars_result from_chars_by_strtod(std::string_view text, double& value);
std::from_chars_result from_chars_by_strtod(std::string_view text, float& value);

template <class Number>
std::from_chars_result from_decimal(std::string_view text, Number& value) {
  if constexpr (kIsWeb && std::is_floating_point_v<Number>) {
    return from_chars_by_strtod(text, value);
  } else {
    return std::from_chars(text.data(), text.data() + text.size(), value);
  }
}

}  // namespace plait
