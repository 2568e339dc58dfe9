// Reads what is typed at a terminal, with editing and history.
#pragma once
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace plait::cli {

// It draws on stderr, and sets the process's locale for characters to UTF-8.
class LineEditor {
 public:
  LineEditor();
  ~LineEditor();
  LineEditor(const LineEditor&) = delete;
  LineEditor& operator=(const LineEditor&) = delete;

  static std::string_view describe_keys();

  // A key and pasting put line ends in the text. Ctrl-C empties it. Gives nothing after Ctrl-C or
  // Ctrl-D on an empty line.
  std::optional<std::string> read();

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace plait::cli
