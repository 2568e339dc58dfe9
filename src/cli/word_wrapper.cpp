#include "cli/word_wrapper.h"

#include <utf8proc.h>

#include <algorithm>
#include <utility>

#include "base/utf8.h"

namespace plait::cli {
namespace {

constexpr int kTabColumns = 8;
constexpr size_t kMaxMarkLength = 16;  // No longer first word is a fence or a list's marker.

bool is_blank(char32_t code) { return code == ' ' || code == '\t'; }

int width_of(char32_t code) {
  constexpr char32_t kShowAsEmoji = 0xFE0F;  // It widens the character before it.
  return code == kShowAsEmoji ? 1 : utf8proc_charwidth(static_cast<utf8proc_int32_t>(code));
}

template <typename Blanks>
int column_after(int column, const Blanks& blanks) {
  for (const auto blank : blanks) column += blank == '\t' ? kTabColumns - column % kTabColumns : 1;
  return column;
}

// Chinese and Japanese have no spaces, and break between any characters. Korean has spaces.
bool is_unspaced(char32_t code) {
  return (code >= 0x2E80 && code < 0xA000) || (code >= 0xF900 && code < 0xFB00) ||
         (code >= 0xFF00 && code < 0xFFA0) || (code >= 0x20000 && code < 0x40000);
}

bool may_break_between(char32_t before, char32_t after) {
  constexpr std::u32string_view kNeverFirst = U"、。，．！？：；）」』】》〉ー々…”’,.!?:;)]*_";
  constexpr std::u32string_view kNeverLast = U"（「『【《〈“‘([*_";
  return (is_unspaced(before) || is_unspaced(after)) && width_of(after) > 0 &&
         kNeverFirst.find(after) == kNeverFirst.npos && kNeverLast.find(before) == kNeverLast.npos;
}

bool is_list_marker(std::u32string_view word) {
  if (word == U"-" || word == U"*" || word == U"+") return true;
  return word.size() > 1 && (word.back() == '.' || word.back() == ')') &&
         word.find_first_not_of(U"0123456789") == word.size() - 1;
}

// Gives the backticks or tildes that start the word, if they make a fence.
std::u32string_view fence_of(std::u32string_view word) {
  if (!word.starts_with(U"```") && !word.starts_with(U"~~~")) return {};
  const std::u32string_view marks = word.substr(0, word.find_first_not_of(word[0]));
  return word.find('`', marks.size()) == word.npos ? marks : U"";
}

}  // namespace

std::string WordWrapper::add(std::string_view text, int columns) {
  columns_ = columns;
  while (!text.empty()) {
    const utf8::Character character = utf8::first_character(text);
    take(character.code);
    text.remove_prefix(character.bytes);
  }
  return std::exchange(ready_, "");
}

std::string WordWrapper::finish() {
  end_line();
  return std::exchange(*this, {}).ready_;
}

void WordWrapper::take(char32_t code) {
  if (code == '\n') {
    end_line();
    ready_ += '\n';
    return;
  }
  if (kind_ == LineKind::unknown) {
    const bool has_word = !start_.empty() && !is_blank(start_.back());
    const bool is_long =
        start_.size() >= kMaxMarkLength && !is_blank(start_[start_.size() - kMaxMarkLength]);
    if (!has_word || !(is_blank(code) || is_long || start_.back() > '~')) {
      start_ += code;
      return;
    }
    classify_line();
  }
  kind_ == LineKind::prose ? take_prose(code) : utf8::append(ready_, code);
}

void WordWrapper::classify_line() {
  const std::u32string start = std::exchange(start_, U"");
  const size_t blanks = std::min(start.find_first_not_of(U" \t"), start.size());
  const std::u32string_view word = std::u32string_view(start).substr(blanks);
  const std::u32string_view fence = fence_of(word);
  const bool is_item = is_list_marker(word);
  indent_ = column_after(0, start.substr(0, blanks));

  const bool is_verbatim = columns_ <= 0 || !fence_.empty() || !fence.empty() ||
                           word.starts_with('|') || (indent_ >= 4 && !is_item);
  kind_ = is_verbatim ? LineKind::verbatim : LineKind::prose;
  if (fence_.empty()) {
    fence_ = fence;
  } else if (fence == word && fence.starts_with(fence_)) {
    fence_.clear();
  }
  if (is_item) indent_ += static_cast<int>(word.size()) + 1;
  if (2 * indent_ > columns_) indent_ = 0;
  for (const char32_t code : start) is_verbatim ? utf8::append(ready_, code) : take_prose(code);
}

void WordWrapper::take_prose(char32_t code) {
  const char32_t before = std::exchange(previous_, code);
  if (is_blank(code) && !is_in_code_) {
    end_word();
    is_word_begun_ = false;
    spaces_ += static_cast<char>(code);
    return;
  }
  if (!is_in_code_ && may_break_between(before, code)) {
    end_word();
    is_word_begun_ = false;
  }
  if (code == '`' && before != '`') is_in_code_ = !is_in_code_;
  utf8::append(word_, code);
  word_columns_ += width_of(code);
  if (is_word_begun_ || indent_ + word_columns_ > columns_) {
    end_word();
    is_word_begun_ = true;
  }
}

void WordWrapper::end_word() {
  if (word_.empty()) return;
  column_ = column_after(column_, spaces_);
  if (has_words_ && !is_word_begun_ && columns_ > 0 && column_ + word_columns_ > columns_) {
    spaces_ = '\n' + std::string(indent_, ' ');
    column_ = indent_;
  }
  ready_ += std::exchange(spaces_, "");
  ready_ += std::exchange(word_, "");
  column_ += std::exchange(word_columns_, 0);
  // The terminal breaks a word that is wider than a line, and so keeps a link whole.
  if (columns_ > 0 && column_ > columns_) column_ = (column_ - 1) % columns_ + 1;
  has_words_ = true;
}

void WordWrapper::end_line() {
  if (kind_ == LineKind::unknown) classify_line();
  end_word();
  if (column_after(column_, spaces_) <= columns_) ready_ += spaces_;
  spaces_.clear();
  kind_ = LineKind::unknown;
  column_ = 0;
  previous_ = 0;
  has_words_ = is_in_code_ = is_word_begun_ = false;
}

}  // namespace plait::cli
