// Shows a chat answer as it streams: its text on stdout, and any reasoning on stderr.
#pragma once
#include <string_view>

#include "base/process.h"
#include "cli/word_wrapper.h"

namespace plait::cli {

// A terminal gets wrapped lines, and no control characters, so no model can give it commands.
class AnswerPrinter {
 public:
  void add_reasoning(std::string_view text);
  void add_text(std::string_view text);
  void finish();

 private:
  void end_reasoning();

  const bool is_terminal_ = stdout_is_terminal();
  bool is_reasoning_ = false;
  WordWrapper reasoning_;
  WordWrapper text_;
};

}  // namespace plait::cli
