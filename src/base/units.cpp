#include "base/units.h"

#include <fmt/core.h>

#include <cctype>
#include <cmath>

#include "base/decimal.h"

namespace plait {

std::string format_bytes(std::int64_t bytes) {
  const auto in = [&](std::int64_t unit) {
    return static_cast<double>(bytes) / static_cast<double>(unit);
  };
  if (std::abs(bytes) >= kGiB) return fmt::format("{:.2f} GiB", in(kGiB));
  if (std::abs(bytes) >= kMiB) return fmt::format("{:.1f} MiB", in(kMiB));
  if (std::abs(bytes) >= kKiB) return fmt::format("{:.1f} KiB", in(kKiB));
  return fmt::format("{} B", bytes);
}

std::string format_count(std::int64_t count) {
  std::string text = std::to_string(count);
  const int first_digit = count < 0 ? 1 : 0;
  for (int at = static_cast<int>(text.size()) - 3; at > first_digit; at -= 3) text.insert(at, ",");
  return text;
}

std::optional<std::int64_t> parse_bytes(std::string_view text) {
  const char* const end = text.data() + text.size();
  double number = 0;
  const auto parsed = from_decimal(text, number);
  if (parsed.ec != std::errc() || !(number >= 0)) return std::nullopt;

  std::string unit;
  for (const unsigned char letter : std::string_view(parsed.ptr, end - parsed.ptr)) {
    if (letter != ' ') unit += static_cast<char>(std::tolower(letter));
  }
  if (!unit.empty() && unit != "b") {
    const size_t prefix = std::string_view("kmgt").find(unit[0]);
    const std::string suffix = unit.substr(1);
    if (prefix == std::string_view::npos) return std::nullopt;
    if (!suffix.empty() && suffix != "b" && suffix != "i" && suffix != "ib") return std::nullopt;
    number *= std::pow(suffix == "b" ? 1000.0 : 1024.0, static_cast<double>(prefix + 1));
  }
  if (number >= 0x1p62) return std::nullopt;
  return static_cast<std::int64_t>(number);
}

}  // namespace plait
