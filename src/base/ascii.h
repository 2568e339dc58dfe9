// Names that protocols compare without regard to case, whatever the locale.
#pragma once
#include <algorithm>
#include <string_view>

namespace plait {

inline bool equal_ignoring_case(std::string_view first, std::string_view second) {
  const auto lower = [](char sign) { return sign >= 'A' && sign <= 'Z' ? sign + 'a' - 'A' : sign; };
  return std::ranges::equal(first, second, {}, lower, lower);
}

inline bool starts_ignoring_case(std::string_view text, std::string_view start) {
  return equal_ignoring_case(text.substr(0, start.size()), start);
}

}  // namespace plait
