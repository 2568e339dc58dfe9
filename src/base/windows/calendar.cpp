#include "base/calendar.h"

#include <array>
#include <ctime>
#include <string_view>

namespace plait {
namespace {

// Windows' strftime() knows only the conversions of C89, and chat templates use glibc's too. A
// prompt must not depend on the platform, so those are spelled with the others.
std::string expand_time(std::string_view format, const std::tm& parts);

std::string convert_time(char letter, const std::tm& parts) {
  const auto with_blank = [&](std::string_view format) {
    std::string text = expand_time(format, parts);
    if (text[0] == '0') text[0] = ' ';
    return text;
  };
  switch (letter) {
    case 'c':
      return expand_time("%a %b %e %T %Y", parts);
    case 'C':
      return std::to_string(19 + parts.tm_year / 100);
    case 'D':
      return expand_time("%m/%d/%y", parts);
    case 'e':
      return with_blank("%d");
    case 'F':
      return expand_time("%Y-%m-%d", parts);
    case 'h':
      return expand_time("%b", parts);
    case 'k':
      return with_blank("%H");
    case 'l':
      return with_blank("%I");
    case 'n':
      return "\n";
    case 'P':
      return parts.tm_hour < 12 ? "am" : "pm";
    case 'r':
      return expand_time("%I:%M:%S %p", parts);
    case 'R':
      return expand_time("%H:%M", parts);
    case 't':
      return "\t";
    case 'T':
      return expand_time("%H:%M:%S", parts);
    case 'u':
      return std::to_string(parts.tm_wday == 0 ? 7 : parts.tm_wday);
    default:
      break;
  }
  const std::string field = {'%', letter};
  if (std::string_view("aAbBdHIjmMpSUwWxXyYzZ%").find(letter) == std::string_view::npos)
    return field;
  std::array<char, 128> text{};
  return {text.data(), std::strftime(text.data(), text.size(), field.c_str(), &parts)};
}

std::string expand_time(std::string_view format, const std::tm& parts) {
  constexpr size_t kMaxBytes = 4096;
  std::string text;
  for (size_t at = 0; at < format.size() && text.size() < kMaxBytes; ++at) {
    if (format[at] != '%' || at + 1 == format.size()) {
      text += format[at];
      continue;
    }
    const bool is_unpadded = format[at + 1] == '-' && at + 2 < format.size();
    at += is_unpadded ? 2 : 1;
    std::string field = convert_time(format[at], parts);
    while (is_unpadded && field.size() > 1 && (field[0] == '0' || field[0] == ' '))
      field.erase(0, 1);
    text += field;
  }
  return text.size() < kMaxBytes ? text : "";
}

}  // namespace

std::string format_local_time(std::chrono::system_clock::time_point time,
                              const std::string& format) {
  const std::time_t seconds = std::chrono::system_clock::to_time_t(time);
  std::tm parts{};
  ::localtime_s(&parts, &seconds);
  return expand_time(format, parts);
}

}  // namespace plait
