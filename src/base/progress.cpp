#include "base/progress.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/process.h"
#include "base/stderr_writer.h"
#include "base/units.h"

namespace plait {
namespace {

constexpr std::chrono::milliseconds kRedrawPeriod(200);
constexpr std::chrono::milliseconds kLogPeriod(5000);
constexpr size_t kBarColumns = 30;
// The figures get room for their widest form, so that the bar keeps its width as they change.
constexpr size_t kFiguresColumns = 35;

thread_local const std::atomic<bool>* interrupt_flag = nullptr;
thread_local const ProgressScope::Listener* progress_listener = nullptr;

std::string format_time_left(double seconds) {
  if (seconds < 100) return fmt::format("{:.0f} s", seconds);
  return seconds < 6000 ? fmt::format("{:.0f} min", seconds / 60)
                        : fmt::format("{:.1f} h", seconds / 3600);
}

size_t terminal_columns() {
  const int columns = stderr_columns();
  return columns > 0 ? columns : 80;
}

}  // namespace

InterruptScope::InterruptScope(const std::atomic<bool>& flag)
    : outer_(std::exchange(interrupt_flag, &flag)) {}

InterruptScope::~InterruptScope() { interrupt_flag = outer_; }

void throw_if_interrupted() {
  if (interrupt_flag && *interrupt_flag) throw Interrupted();
}

ProgressScope::ProgressScope(Listener listener)
    : listener_(std::move(listener)), outer_(std::exchange(progress_listener, &listener_)) {}

ProgressScope::~ProgressScope() { progress_listener = outer_; }

ProgressBar::ProgressBar(std::string label, Unit unit)
    : label_(std::move(label)),
      unit_(unit),
      interrupt_(interrupt_flag),
      listener_(progress_listener),
      on_terminal_(stderr_takes_escapes()),
      next_show_(start_ + (on_terminal_ ? kRedrawPeriod : kLogPeriod)) {}

ProgressBar::~ProgressBar() {
  if (!shown_) return;
  show(Clock::now());
  if (on_terminal_) write_to_stderr("\n");
}

void ProgressBar::update(std::int64_t done, std::int64_t total) {
  if (interrupt_ && *interrupt_) throw Interrupted();
  if (listener_) return (*listener_)(done, total);
  if (first_ < 0 || done < first_) first_ = done;
  done_ = done;
  total_ = total;
  if (const auto now = Clock::now(); now >= next_show_ && log::enabled(log::Level::info)) show(now);
}

std::string ProgressBar::describe(double seconds, double fraction) const {
  const double rate = (done_ - first_) / seconds;
  if (unit_ == Unit::items) {
    std::string text = format_count(done_);
    if (total_ > 0) text += " of " + format_count(total_);
    if (rate > 0 && done_ < total_) {
      text += fmt::format(", {} left", format_time_left((total_ - done_) / rate));
    }
    return text;
  }
  const std::string amount =
      total_ > 0 ? fmt::format("{}% of {}", static_cast<int>(100 * fraction), format_bytes(total_))
                 : format_bytes(done_);
  return fmt::format("{}, {}/s", amount, format_bytes(static_cast<std::int64_t>(rate)));
}

void ProgressBar::show(Clock::time_point now) {
  shown_ = true;
  next_show_ = now + (on_terminal_ ? kRedrawPeriod : kLogPeriod);

  const double seconds = std::chrono::duration<double>(now - start_).count();
  const double fraction = total_ > 0 ? std::min(1.0, 1.0 * done_ / total_) : 0;
  const std::string figures = describe(seconds, fraction);
  if (!on_terminal_) return log::info("{}: {}", label_, figures);

  // A line that wraps cannot be redrawn, so the bar gives way first and then the label.
  const size_t columns = terminal_columns() - 1;
  const size_t text_columns = label_.size() + kFiguresColumns;
  const size_t width = std::min(kBarColumns, columns - std::min(columns, text_columns));
  const std::string filled(static_cast<size_t>(fraction * width), '=');
  std::string line = width > 0 ? fmt::format("{} [{:<{}}] {}", label_, filled, width, figures)
                               : fmt::format("{}: {}", label_, figures);
  if (line.size() > columns) line.erase(0, line.size() - columns);
  write_to_stderr(fmt::format("\r{}\x1b[K", line));
}

}  // namespace plait
