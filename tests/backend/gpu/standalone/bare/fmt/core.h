// The little of fmt that the back ends' messages use: {} and {:.2f}.
#pragma once
#include <algorithm>
#include <cstdio>
#include <iomanip>
#include <sstream>
#include <string>
#include <string_view>

namespace fmt {

template <class...>
using format_string = std::string_view;

template <class... Args>
std::string format(std::string_view text, const Args&... args) {
  std::ostringstream out;
  [[maybe_unused]] const auto put = [&](const auto& value) {
    const size_t open = text.find('{');
    const size_t close = text.find('}', open);
    const std::string field(text.substr(open, close - open));
    out << text.substr(0, open);
    if (int digits = 0; std::sscanf(field.c_str(), "{:.%df", &digits) == 1) {
      out << std::fixed << std::setprecision(digits);
    }
    out << value << std::defaultfloat << std::setprecision(6);
    text.remove_prefix(close + 1);
  };
  (put(args), ...);
  out << text;
  return out.str();
}

template <class... Args>
void print(std::FILE* file, std::string_view text, const Args&... args) {
  std::fputs(fmt::format(text, args...).c_str(), file);
}

}  // namespace fmt
