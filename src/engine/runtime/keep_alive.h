// How long an idle model stays loaded, as Ollama's users write it.
#pragma once
#include <optional>
#include <string_view>

namespace plait::engine {

inline constexpr std::string_view kKeepAliveForms =
    "a time such as 30s, 5m or 1h30m, or -1 for ever";

// Reads Go's durations, and a bare number as seconds. Gives seconds, which may be negative.
std::optional<double> parse_duration(std::string_view text);
double keep_alive_option(std::string_view text);  // Does the same, but throws UsageError.

}  // namespace plait::engine
