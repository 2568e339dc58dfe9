#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>

#include <algorithm>
#include <array>
#include <mutex>

#include "base/error.h"
#include "base/process.h"
#include "base/stderr_writer.h"
#include "base/utf8.h"

namespace plait::log {
namespace {

spdlog::level::level_enum to_spdlog(Level level) {
  using namespace spdlog::level;
  return std::array{spdlog::level::debug, spdlog::level::info, warn, err,
                    off}[static_cast<size_t>(level)];
}

// spdlog's own sinks block when stderr does.
class StderrSink final : public spdlog::sinks::base_sink<std::mutex> {
 private:
  static const char* color_of(spdlog::level::level_enum level) {
    if (level == spdlog::level::err) return "\x1b[31m\x1b[1m";
    if (level == spdlog::level::warn) return "\x1b[33m\x1b[1m";
    return level == spdlog::level::info ? "\x1b[32m" : "\x1b[36m";
  }

  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t formatted;
    formatter_->format(message, formatted);
    std::string line(formatted.data(), formatted.size());
    if (has_colors_) {
      line.insert(message.color_range_end, "\x1b[m");
      line.insert(message.color_range_start, color_of(message.level));
    }
    write_to_stderr(line);
  }

  void flush_() override { flush_stderr(); }

  const bool has_colors_ = stderr_takes_escapes();
};

// A message may quote a request or a model's files. Control characters are spelled out and further
// lines are indented, so that such text can neither drive a terminal nor pass for a log line.
std::string as_plain_text(std::string_view message) {
  const std::string valid = utf8::repair(message);
  std::string text;
  for (std::string_view rest = valid; !rest.empty();) {
    const utf8::Character next = utf8::first_character(rest);
    const char32_t code = next.code;
    const bool is_control =
        code < 0x20 || (code >= 0x7F && code <= 0x9F) || code == 0x2028 || code == 0x2029;
    if (code == '\n') {
      text += rest.starts_with("\n  ") ? "\n" : "\n  ";
    } else if (is_control && code != '\t') {
      text += fmt::format("\\u{:04x}", static_cast<unsigned>(code));
    } else {
      text += rest.substr(0, next.bytes);
    }
    rest.remove_prefix(next.bytes);
  }
  return text;
}

spdlog::logger& logger() {
  // It is never destroyed, because other threads may still log while the process exits.
  static auto* const instance = [] {
    auto* made = new spdlog::logger("plait", std::make_shared<StderrSink>());
    made->set_pattern("%T %^%-7l%$ %v");
    return made;
  }();
  return *instance;
}

}  // namespace

Level level_named(std::string_view name) {
  constexpr std::array<std::string_view, 5> kNames = {"debug", "info", "warning", "error", "off"};
  const auto found = std::ranges::find(kNames, name);
  if (found == kNames.end()) {
    fail<UsageError>("The log level must be debug, info, warning, error or off, not \"{}\".", name);
  }
  return static_cast<Level>(found - kNames.begin());
}

void set_level(Level min_level) { logger().set_level(to_spdlog(min_level)); }

bool enabled(Level level) { return logger().should_log(to_spdlog(level)); }

void write(Level level, std::string_view message) {
  if (!enabled(level)) return;
  const std::string text = as_plain_text(message);
  logger().log(to_spdlog(level), spdlog::string_view_t(text.data(), text.size()));
}

}  // namespace plait::log
