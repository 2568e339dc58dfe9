// Reads the parts that regexes and grammars write alike. Errors give the line and column.
#pragma once
#include <optional>
#include <string>
#include <string_view>

#include "grammar/characters.h"
#include "grammar/counts.h"

namespace plait::grammar {

class Scanner {
 public:
  static constexpr int kMaxDepth = 64;  // Parentheses may nest this deeply.

  explicit Scanner(std::string_view text) : text_(to_characters(text)) {}

  bool done() const { return position_ == text_.size(); }
  bool at_one_of(std::u32string_view characters) const;
  bool skip(std::u32string_view expected);
  char32_t take();

  int properties() const { return properties_; }  // It counts each \p{...} that was read.
  size_t position() const { return position_; }
  void go_to(size_t position) { position_ = position; }

  std::optional<Counts> take_quantifier();  // Reads *, +, ?, {2}, {2,}, {,5} or {2,5}.
  // Reads a character, an escaped one, one of \d \s \w \D \S \W \p \P, or a class in brackets.
  CharacterSet take_set(bool ignores_case = false);
  char32_t take_character();

  [[noreturn]] void fail(std::string_view problem) const;

 private:
  std::optional<int> take_number();
  char32_t take_hex(int digits);
  char32_t take_code();
  std::optional<CharacterSet> take_shorthand();
  CharacterSet take_property();
  std::optional<CharacterSet> take_posix_class();
  CharacterSet take_class(bool ignores_case);

  std::u32string text_;
  size_t position_ = 0;
  int properties_ = 0;
};

}  // namespace plait::grammar
