#include "engine/runtime/keep_alive.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/decimal.h"
#include "base/error.h"
#include "base/strings.h"

namespace plait::engine {
namespace {

using TimeUnit = std::pair<std::string_view, double>;
constexpr auto kTimeUnits = std::to_array<TimeUnit>({{"ns", 1e-9},
                                                     {"us", 1e-6},
                                                     {"\xc2\xb5s", 1e-6},
                                                     {"ms", 1e-3},
                                                     {"s", 1},
                                                     {"m", 60},
                                                     {"h", 3600}});

}  // namespace

std::optional<double> parse_duration(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789.";
  text = trim(text);
  const double sign = text.starts_with('-') ? -1 : 1;
  if (text.starts_with('-') || text.starts_with('+')) text.remove_prefix(1);
  const bool is_bare = text.find_first_not_of(kDigits) == text.npos;
  double seconds = 0;
  do {
    const std::string_view digits = text.substr(0, text.find_first_not_of(kDigits));
    text.remove_prefix(digits.size());
    const std::string_view name = text.substr(0, text.find_first_of(kDigits));
    text.remove_prefix(name.size());
    double number = 0;
    const auto [end, error] = from_decimal(digits, number);
    const auto unit = std::ranges::find(kTimeUnits, is_bare ? "s" : name, &TimeUnit::first);
    if (error != std::errc() || end != digits.data() + digits.size() || unit == kTimeUnits.end()) {
      return std::nullopt;
    }
    seconds += number * unit->second;
  } while (!text.empty());
  return std::isfinite(seconds) ? std::optional(sign * seconds) : std::nullopt;
}

double keep_alive_option(std::string_view text) {
  const std::optional<double> seconds = parse_duration(text);
  if (!seconds) fail<UsageError>("--keep-alive takes {}, not \"{}\".", kKeepAliveForms, text);
  return *seconds;
}

}  // namespace plait::engine
