// Typing at a Windows console.
#pragma once
#include <string>

namespace plait {

struct ConsoleLine {
  enum class End {
    enter,
    line_break,  // The text goes on, after Ctrl-Enter or within what was pasted.
    ctrl_c,
    end_of_input,  // Ctrl-D or Ctrl-Z on an empty line.
  };

  End end;
  std::string text;
};

// The console itself provides the editing keys and the history.
ConsoleLine read_console_line();

}  // namespace plait
