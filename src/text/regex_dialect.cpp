#include "text/regex_dialect.h"

#include <cstdint>
#include <optional>

#include "base/error.h"
#include "text/unicode_tables.h"

namespace plait::text {
namespace {

// PCRE2's \s also has U+180E, which is not white space.
constexpr std::string_view kSpaces = R"(\t-\r\x{85}\p{Z})";
constexpr std::string_view kNonSpaces =
    R"(\x00-\x08\x0E-\x1F!-\x84\x86-\x9F\xA1-\x{167F})"
    R"(\x{1681}-\x{1FFF}\x{200B}-\x{2027}\x{202A}-\x{202E}\x{2030}-\x{205E})"
    R"(\x{2060}-\x{2FFF}\x{3001}-\x{10FFFF})";

// The members of \p{name}, with those that an older PCRE2 takes for unassigned.
std::string property_members(std::string_view name) {
  std::string members = fmt::format("\\p{{{}}}", name);
  for (const CodeRange& range : kNewCharacters) {
    if (name.empty() || !range.category.starts_with(name)) continue;
    members += fmt::format("\\x{{{:X}}}-\\x{{{:X}}}", std::uint32_t{range.first},
                           std::uint32_t{range.last});
  }
  return members;
}

std::string word_members(bool in_class) {
  std::string members = R"(\x{24B6}-\x{24E9}\x{1F130}-\x{1F149}\x{1F150}-\x{1F169})"
                        R"(\x{1F170}-\x{1F189})";  // Letters in circles and squares.
  if (!in_class) members += "²³¹¼½¾";
  for (const char* name : {"L", "M", "Nd", "Nl", "Pc"}) members += property_members(name);
  return members;
}

class Translator {
 public:
  explicit Translator(std::string_view source) : source_(source), rest_(source) {}

  std::string run() {
    while (!rest_.empty()) {
      if (rest_.starts_with('\\') && rest_.size() > 1) {
        escape();
      } else if (class_depth_ > 0) {
        inside_class();
      } else {
        outside_class();
      }
    }
    return out_;
  }

 private:
  std::string_view take(std::size_t bytes) {
    const std::string_view taken = rest_.substr(0, bytes);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view take_braces() {
    const std::size_t close = rest_.find('}');
    return rest_.starts_with('{') && close != std::string_view::npos ? take(close + 1) : "";
  }

  [[noreturn]] void refuse(std::string_view what) const {
    fail("the pattern {} uses {}, which is not supported", source_, what);
  }

  void escape() {
    const std::string_view name = take(2);
    const char letter = name[1];
    const bool has_braces = letter == 'p' || letter == 'P' || letter == 'x';
    const std::string_view braces = has_braces ? take_braces() : "";

    std::optional<std::string> members;
    if (letter == 's' || letter == 'S') members = kSpaces;
    if (letter == 'd' || letter == 'D') members = property_members("Nd");
    if (letter == 'w' || letter == 'W') members = word_members(class_depth_ > 0);
    if (letter == 'h' || letter == 'H') members = "0-9A-Fa-f";
    if (letter != 'x' && !braces.empty()) {
      members = property_members(braces.substr(1, braces.size() - 2));
    }

    const bool negated = letter < 'a';
    if (letter == 'u') {
      out_ += fmt::format("\\x{{{}}}", take(4));
    } else if (letter == 'v') {
      out_ += "\\x0B";
    } else if (members && class_depth_ == 0) {
      out_ += fmt::format("[{}{}]", negated ? "^" : "", *members);
    } else if (members && !negated) {
      out_ += *members;
    } else if (letter == 'S') {
      out_ += kNonSpaces;
    } else if (letter == 'H') {
      refuse("\\H in a class");
    } else {
      // A class cannot hold a negated one, so there PCRE2's nearly equal \D, \W and \P stand.
      out_.append(name).append(braces);
    }
  }

  // A class within a class adds its members.
  void inside_class() {
    if (rest_.starts_with("&&")) refuse("the intersection of classes");
    if (rest_.starts_with("[^")) refuse("a negated class within a class");
    if (const std::size_t close = rest_.find(":]");
        rest_.starts_with("[:") && close != std::string_view::npos) {
      out_ += take(close + 2);
      return;
    }
    const char byte = take(1)[0];
    if (byte == '[') ++class_depth_;
    if (byte == ']') --class_depth_;
    if (class_depth_ == 0 || (byte != '[' && byte != ']')) out_ += byte;
  }

  void outside_class() {
    if (rest_.starts_with("(?m")) refuse("the option m");
    if (rest_.starts_with("{,")) refuse("a count with no minimum");
    if (rest_.starts_with("}+")) refuse("a repeated count");  // Possessive in PCRE2 only.
    const char byte = take(1)[0];
    out_ += byte;
    if (byte != '[') return;
    class_depth_ = 1;
    if (rest_.starts_with('^')) out_ += take(1);
    if (rest_.starts_with(']')) out_ += take(1);
  }

  std::string_view source_;
  std::string_view rest_;
  std::string out_;
  int class_depth_ = 0;
};

}  // namespace

std::string oniguruma_to_pcre2(std::string_view source) {
  constexpr std::size_t kMaxBytes = 16384;
  if (source.size() > kMaxBytes) {
    fail("a pattern has {} bytes, and the limit is {}", source.size(), kMaxBytes);
  }
  return Translator(source).run();
}

}  // namespace plait::text
