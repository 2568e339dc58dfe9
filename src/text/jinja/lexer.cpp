#include "text/jinja/lexer.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "base/error.h"
#include "base/utf8.h"
#include "text/jinja/strings.h"

namespace plait::text::jinja {
namespace {

bool is_decimal(char byte) { return byte >= '0' && byte <= '9'; }

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source), rest_(source) {}

  std::vector<Token> run() {
    while (!rest_.empty()) {
      size_t at = 0;
      while (at < rest_.size() && !opens_tag(rest_.substr(at))) ++at;
      read_text(at);
      if (rest_.empty()) break;
      if (rest_.starts_with("{#")) {
        skip_comment();
      } else if (const auto after = after_word_tag(rest_, "raw")) {
        read_raw(*after);
      } else {
        read_tag();
      }
    }
    emit(Token::Type::end, "");
    return std::move(tokens_);
  }

 private:
  static bool opens_tag(std::string_view text) {
    return text.starts_with("{{") || text.starts_with("{%") || text.starts_with("{#");
  }

  static size_t opener_size(std::string_view tag) {
    return tag.size() > 2 && (tag[2] == '-' || tag[2] == '+') ? 3 : 2;
  }

  // If `text` starts with `closer`, signed or not, skips that and the white space that it strips.
  static std::optional<std::string_view> after_closer(std::string_view text,
                                                      std::string_view closer, bool trims_newline) {
    if (text.starts_with(closer)) {
      text.remove_prefix(2);
      return text.substr(trims_newline && text.starts_with('\n') ? 1 : 0);
    }
    if (text.empty() || !text.substr(1).starts_with(closer)) return std::nullopt;
    if (text[0] == '-') return strip_left(text.substr(3));
    if (text[0] == '+' && trims_newline) return text.substr(3);
    return std::nullopt;
  }

  // If `text` starts with {% word %}, returns what follows that.
  static std::optional<std::string_view> after_word_tag(std::string_view text,
                                                        std::string_view word) {
    if (!text.starts_with("{%")) return std::nullopt;
    text = strip_left(text.substr(opener_size(text)));
    if (!text.starts_with(word)) return std::nullopt;
    return after_closer(strip_left(text.substr(word.size())), "%}", word != "raw");
  }

  [[noreturn]] void fail_here(std::string_view reason) const { fail("line {}: {}", line_, reason); }

  void emit(Token::Type type, std::string_view text) {
    tokens_.push_back({type, std::string(text), line_});
  }

  std::string_view take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void skip_to(std::string_view later) { take(rest_.size() - later.size()); }

  // Reads the text before the tag at `size`, less the space that the tag strips.
  void read_text(size_t size) {
    std::string_view text = rest_.substr(0, size);
    const std::string_view tag = rest_.substr(size);
    if (opener_size(tag) == 3) {
      if (tag[2] == '-') text = strip_right(text);
    } else if (!tag.empty() && tag[1] != '{') {
      const size_t line_start = text.rfind('\n') + 1;
      const size_t offset = source_.size() - rest_.size();
      const bool starts_line = line_start > 0 || offset == 0 || source_[offset - 1] == '\n';
      if (starts_line && has_only(text.substr(line_start), is_space)) {
        text = text.substr(0, line_start);
      }
    }
    if (!text.empty()) emit(Token::Type::text, text);
    take(size);
  }

  void skip_comment() {
    for (size_t at = opener_size(rest_); at < rest_.size(); ++at) {
      if (const auto after = after_closer(rest_.substr(at), "#}", true)) return skip_to(*after);
    }
    fail_here("a comment is not closed");
  }

  void read_raw(std::string_view content) {
    skip_to(content);
    for (size_t at = 0; at < rest_.size(); ++at) {
      if (const auto after = after_word_tag(rest_.substr(at), "endraw")) {
        read_text(at);
        return skip_to(*after);
      }
    }
    fail_here("a raw block is not closed");
  }

  void read_tag() {
    const bool is_block = rest_[1] == '%';
    const std::string_view closer = is_block ? "%}" : "}}";
    emit(Token::Type::symbol, take(opener_size(rest_)).substr(0, 2));
    int open_braces = 0;
    for (skip_to(strip_left(rest_)); !rest_.empty(); skip_to(strip_left(rest_))) {
      if (const auto after = after_closer(rest_, closer, is_block); after && open_braces <= 0) {
        emit(Token::Type::symbol, closer);
        return skip_to(*after);
      }
      open_braces += rest_[0] == '{' ? 1 : rest_[0] == '}' ? -1 : 0;
      read_token();
    }
  }

  void read_token() {
    if (rest_[0] == '"' || rest_[0] == '\'') return read_string();
    if (is_decimal(rest_[0])) return read_number();
    std::string_view after = rest_;
    for (std::string_view ahead = rest_; !ahead.empty(); after = ahead) {
      const char32_t code = take_code(ahead);
      if (code != '_' && !is_letter(code) && !is_digit(code)) break;
    }
    if (after.size() < rest_.size()) {
      return emit(Token::Type::name, take(rest_.size() - after.size()));
    }
    for (const std::string_view symbol : {"**", "//", "==", "!=", "<=", ">="}) {
      if (rest_.starts_with(symbol)) return emit(Token::Type::symbol, take(2));
    }
    emit(Token::Type::symbol, take(utf8::first_character(rest_).bytes));
  }

  void read_number() {
    const auto digit_at = [&](size_t at) { return at < rest_.size() && is_decimal(rest_[at]); };
    // If one of `marks` is at `at`, returns the end of the digits after it. Otherwise returns `at`.
    const auto digits_after = [&](size_t at, std::initializer_list<std::string_view> marks) {
      for (const std::string_view mark : marks) {
        if (!rest_.substr(at).starts_with(mark) || !digit_at(at + mark.size())) continue;
        at += mark.size();
        while (digit_at(at) || (digit_at(at + 1) && rest_[at] == '_')) ++at;
        break;
      }
      return at;
    };
    const size_t whole = digits_after(0, {""});
    const bool is_index = tokens_.back().type == Token::Type::symbol && tokens_.back().text == ".";
    const size_t end =
        is_index ? whole
                 : digits_after(digits_after(whole, {"."}), {"e", "e+", "e-", "E", "E+", "E-"});
    emit(end == whole ? Token::Type::integer : Token::Type::real, replace(take(end), "_", "", -1));
  }

  void read_string() {
    size_t end = 1;
    while (end < rest_.size() && rest_[end] != rest_[0]) end += rest_[end] == '\\' ? 2 : 1;
    if (end >= rest_.size()) fail_here("a string is not closed");
    std::string text;
    for (std::string_view body = rest_.substr(1, end - 1); !body.empty();) {
      const std::string_view character = take_character(body);
      if (character == "\\") {
        read_escape(body, text);
      } else {
        text += character;
      }
    }
    emit(Token::Type::string, text);
    take(end + 1);
  }

  // `body` starts just after a backslash. As in Python, an unknown escape stays as it is.
  void read_escape(std::string_view& body, std::string& text) const {
    const size_t simple = std::string_view("\\'\"abfnrtv\n").find(body[0]);
    const size_t hex_digits = body[0] == 'x' ? 2 : body[0] == 'u' ? 4 : body[0] == 'U' ? 8 : 0;
    if (simple != std::string_view::npos) {
      text += std::string_view("\\'\"\a\b\f\n\r\t\v").substr(simple, 1);
      body.remove_prefix(1);
      return;
    }
    const bool is_hex = hex_digits > 0;
    const std::string_view digits = is_hex ? body.substr(1, hex_digits) : body.substr(0, 3);
    std::uint32_t code = 0;
    const char* end =
        std::from_chars(digits.data(), digits.data() + digits.size(), code, is_hex ? 16 : 8).ptr;
    const size_t used = end - digits.data();
    if (used < hex_digits) fail_here("a string has a malformed escape");
    utf8::append(text, used == 0 ? '\\' : code);
    body.remove_prefix(end - body.data());
  }

  std::string_view source_;
  std::string_view rest_;
  int line_ = 1;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source) {
  std::string text = replace(replace(utf8::repair(source), "\r\n", "\n", -1), "\r", "\n", -1);
  if (text.ends_with('\n')) text.pop_back();
  return Lexer(text).run();
}

}  // namespace plait::text::jinja
