#include "chat/literals.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <utility>

#include "base/json.h"
#include "base/json_writer.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "text/syntax/pieces.h"

namespace plait::chat {
namespace {

bool is_among(std::string_view bytes, char byte) {
  return bytes.find(byte) != std::string_view::npos;
}

// Reads what follows a backslash, as Python does.
void take_escape(std::string_view& text, std::string& to) {
  const char letter = text[0];
  const size_t digits = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
  std::uint32_t code = 0;
  const char* const first = text.data() + 1;
  if (digits > 0 && text.size() > digits &&
      std::from_chars(first, first + digits, code, 16).ptr == first + digits) {
    utf8::append(to, code);
    return text.remove_prefix(1 + digits);
  }
  constexpr std::string_view kLetters = "bfnrt\\'\"/";
  const size_t known = kLetters.find(letter);
  to += known == std::string_view::npos ? '\\' : "\b\f\n\r\t\\'\"/"[known];
  if (known != std::string_view::npos) text.remove_prefix(1);
}

// `text` begins with the quote. Gives the string as JSON.
std::optional<std::string> take_string(std::string_view& text, std::string_view quote) {
  const std::string_view whole = text;
  std::string value;
  for (text.remove_prefix(quote.size()); !text.starts_with(quote);) {
    if (text.empty()) return std::nullopt;
    const char next = text[0];
    text.remove_prefix(1);
    if (next == '\\' && quote.size() == 1 && !text.empty()) {
      take_escape(text, value);
    } else {
      value += next;
    }
  }
  text.remove_prefix(quote.size());
  const std::string_view written = whole.substr(0, whole.size() - text.size());
  // Only JSON has surrogate pairs.
  return quote == "\"" && Json::accept(written) ? std::string(written) : json_string(value);
}

std::string_view json_word(std::string_view word) {
  return word == "True" ? "true" : word == "False" ? "false" : word == "None" ? "null" : word;
}

}  // namespace

size_t LiteralScanner::scan(std::string_view text) {
  size_t used = 0;
  while (used < text.size() && !has_ended_) {
    const std::string_view rest = text.substr(used);
    const std::string& quote = closer_.empty() ? quote_ : closer_;
    const char next = rest[0];
    if (rest.size() < quote.size() && quote.starts_with(rest)) break;
    if (std::exchange(is_escaped_, false)) {
      ++used;
    } else if (rest.starts_with(quote)) {
      used += quote.size();
      closer_ = closer_.empty() ? quote_ : "";
      has_ended_ = closer_.empty() && depth_ == 0;
    } else if (!closer_.empty()) {
      is_escaped_ = next == '\\' && closer_.size() == 1;
      ++used;
    } else if (next == '<' || (depth_ == 0 && is_among(",)]}", next))) {
      has_ended_ = true;  // A closing tag also ends an object that lacks its last brace.
    } else {
      ++used;
      if (next == '"') closer_ = "\"";
      if (is_among("{[(", next)) ++depth_;
      has_ended_ = is_among("}])", next) && --depth_ == 0;
    }
  }
  return used;
}

// It rewrites the text token by token, and leaves the checking to the JSON parser.
std::optional<std::string> literal_json(std::string_view text, std::string_view quote) {
  text = trim(text);
  if (Json::accept(text)) return std::string(text);
  std::string json;
  std::string brackets;
  bool wants_key = false;
  while (!(text = text::without_leading_space(text)).empty()) {
    const char next = text[0];
    const bool is_key = std::exchange(wants_key, false);
    if (text.starts_with(quote) || next == '"' || next == '\'') {
      const auto string = take_string(text, text.starts_with(quote) ? quote : text.substr(0, 1));
      if (!string) return std::nullopt;
      json += *string;
    } else if (is_among("{[(}]),:", next)) {
      text.remove_prefix(1);
      if (is_among("{[(", next)) brackets += next;
      if (is_among("}])", next) && !brackets.empty()) brackets.pop_back();
      if (is_among("}])", next) && json.ends_with(", ")) json.resize(json.size() - 2);
      json += next == '(' ? '[' : next == ')' ? ']' : next;
      if (is_among(",:", next)) json += ' ';
      wants_key = is_among("{,", next) && brackets.ends_with('{');
    } else {
      const std::string_view word = text.substr(0, text.find_first_of(is_key ? ":" : ",)]}"));
      text.remove_prefix(word.size());
      json += is_key ? json_string(trim(word)) : std::string(json_word(trim(word)));
    }
  }
  if (!Json::accept(json)) return std::nullopt;
  return json;
}

}  // namespace plait::chat
