// Breaks the lines of streamed Markdown between words, by their width on a terminal.
#pragma once
#include <string>
#include <string_view>

namespace plait::cli {

// Code blocks and tables pass unchanged, and inline code counts as one word. The result does not
// depend on how the text is cut into pieces. No more than a word is held back.
class WordWrapper {
 public:
  // The text must be whole characters. With no columns, nothing is wrapped.
  std::string add(std::string_view text, int columns);
  std::string finish();  // Gives what is held back, and starts afresh.

 private:
  enum class LineKind { unknown, prose, verbatim };

  void take(char32_t code);
  void classify_line();
  void take_prose(char32_t code);
  void end_word();
  void end_line();

  int columns_ = 0;
  std::string ready_;
  std::u32string fence_;  // The marks that opened the code block, while it lasts.

  LineKind kind_ = LineKind::unknown;
  std::u32string start_;  // The line's indent and first word, while its kind is not known.
  int indent_ = 0;        // That of the lines which continue this one.
  int column_ = 0;
  bool has_words_ = false;
  bool is_in_code_ = false;
  char32_t previous_ = 0;

  std::string spaces_;  // Those before the word. A break takes their place.
  std::string word_;
  int word_columns_ = 0;
  bool is_word_begun_ = false;  // A word wider than a line is given in parts.
};

}  // namespace plait::cli
