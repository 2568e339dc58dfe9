// Log lines, written to stderr. Logging never blocks for long, whatever happens to stderr.
#pragma once
#include <fmt/core.h>

#include <string_view>

namespace plait::log {

enum class Level { debug, info, warning, error, off };

Level level_named(std::string_view name);  // Such as "info". Throws UsageError.
void set_level(Level min_level);           // The default is Level::info.
bool enabled(Level level);
void write(Level level, std::string_view message);

template <class... Args>
void debug(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::debug, fmt::format(format, std::forward<Args>(args)...));
}
template <class... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::info, fmt::format(format, std::forward<Args>(args)...));
}
template <class... Args>
void warning(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::warning, fmt::format(format, std::forward<Args>(args)...));
}
template <class... Args>
void error(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::error, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace plait::log
