#include "cli/line_editor.h"

#include <cstdio>
#include <utility>

#include "base/windows/console.h"

namespace plait::cli {

struct LineEditor::State {};

LineEditor::LineEditor() = default;
LineEditor::~LineEditor() = default;

std::string_view LineEditor::describe_keys() {
  return "Ctrl-Enter adds a line. Up and F8 find earlier messages.";
}

// The console does not tell what Ctrl-C has discarded, so it takes two in a row to give nothing.
std::optional<std::string> LineEditor::read() {
  using enum ConsoleLine::End;
  std::string text;
  for (bool follows_ctrl_c = false;;) {
    std::fputs(text.empty() ? ">>> " : "", stderr);
    std::fflush(stderr);
    const ConsoleLine line = read_console_line();
    if (line.end == enter) return text + line.text;
    if (line.end == line_break) {
      text += line.text + "\n";
      follows_ctrl_c = false;
      continue;
    }
    std::fputc('\n', stderr);
    if (line.end == end_of_input || std::exchange(follows_ctrl_c, true)) return std::nullopt;
    text.clear();
  }
}

}  // namespace plait::cli
