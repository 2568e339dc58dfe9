#include "api/lark_parser.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/memory_ledger.h"

namespace plait::api {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kNameCharacters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

// The terminals of Lark's library `common`.
constexpr std::pair<std::string_view, std::string_view> kCommonTerminals[] = {
    {"DIGIT", "[0-9]"},
    {"HEXDIGIT", "[0-9a-fA-F]"},
    {"INT", "[0-9]+"},
    {"SIGNED_INT", "[+-]?[0-9]+"},
    {"DECIMAL", R"([0-9]+\.[0-9]*|\.[0-9]+)"},
    {"FLOAT", R"([0-9]+[eE][+-]?[0-9]+|(?:[0-9]+\.[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)"},
    {"SIGNED_FLOAT",
     R"([+-]?(?:[0-9]+[eE][+-]?[0-9]+|(?:[0-9]+\.[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?))"},
    {"NUMBER", R"((?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)"},
    {"SIGNED_NUMBER", R"([+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)"},
    {"ESCAPED_STRING", R"re("(?:[^"\\\n]|\\.)*")re"},
    {"LCASE_LETTER", "[a-z]"},
    {"UCASE_LETTER", "[A-Z]"},
    {"LETTER", "[a-zA-Z]"},
    {"WORD", "[a-zA-Z]+"},
    {"CNAME", "[_a-zA-Z][_a-zA-Z0-9]*"},
    {"WS_INLINE", R"([ \t]+)"},
    {"WS", R"([ \t\f\r\n]+)"},
    {"CR", R"(\r)"},
    {"LF", R"(\n)"},
    {"NEWLINE", R"((?:\r?\n)+)"},
    {"SH_COMMENT", R"(#[^\n]*)"},
    {"CPP_COMMENT", R"(//[^\n]*)"},
    {"SQL_COMMENT", R"(--[^\n]*)"}};

bool is_among(char character, std::string_view set) { return set.find(character) != set.npos; }

class LarkParser {
  using Kind = LarkNode::Kind;

 public:
  explicit LarkParser(std::string_view source) : source_(source), rest_(source) {}

  LarkGrammar parse() {
    while (skip_blanks(/*with_line_ends=*/true), !rest_.empty()) {
      if (skip("%import")) {
        read_import();
      } else if (skip("%ignore")) {
        grammar_.ignored.parts.push_back(choice(0));
      } else {
        definition();
      }
      if (skip_blanks(), !rest_.empty() && rest_[0] != '\n') stop("the line should end");
    }
    return std::move(grammar_);
  }

 private:
  static constexpr int kMaxDepth = 24;

  [[noreturn]] void stop(std::string_view why) const {
    const std::string_view read = source_.substr(0, source_.size() - rest_.size());
    fail("In line {} of the grammar, {}.", 1 + std::ranges::count(read, '\n'), why);
  }

  std::string_view take(size_t bytes) {
    const std::string_view taken = rest_.substr(0, bytes);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  std::string_view take_all(std::string_view set) { return take(rest_.find_first_not_of(set)); }

  void skip_blanks(bool with_line_ends = false) {
    for (;;) {
      take_all(with_line_ends ? " \t\r\n" : " \t\r");
      if (!rest_.starts_with("//") && !rest_.starts_with('#')) return;
      take(rest_.find('\n'));
    }
  }

  bool skip(std::string_view text) {
    skip_blanks();
    return rest_.starts_with(text) && !take(text.size()).empty();
  }

  void expect(std::string_view text) {
    if (!skip(text)) stop(fmt::format("a {} is missing", text));
  }

  std::string word(std::string_view characters, std::string_view what) {
    skip_blanks();
    const std::string_view found = take_all(characters);
    if (found.empty()) stop(fmt::format("{} should begin", what));
    return std::string(found);
  }
  std::string name() { return word(kNameCharacters, "a name"); }

  void define(const std::string& defined, LarkNode node) {
    if (!grammar_.definitions.emplace(defined, std::move(node)).second) {
      stop(fmt::format("{:.60} is defined again", defined));
    }
  }

  // The signs before a name, its priority and its aliases shape only Lark's tree.
  void definition() {
    take_all("?!");
    const std::string defined = name();
    if (skip(".")) word("-0123456789", "a priority");
    expect(":");
    define(defined, choice(0));
  }

  void read_import() {
    if (name() != "common") stop("only terminals of common can be imported");
    const bool is_list = skip("(");
    if (!is_list) expect(".");
    do {
      const std::string imported = name();
      const auto found = std::ranges::find_if(
          kCommonTerminals, [&](const auto& terminal) { return terminal.first == imported; });
      if (found == std::end(kCommonTerminals)) stop(fmt::format("common has no {:.60}", imported));
      const LarkNode regex{Kind::regex, fmt::format("(?:{})", found->second)};
      define(skip("->") ? name() : imported, {Kind::choice, "", {{Kind::sequence, "", {regex}}}});
    } while (is_list && skip(","));
    if (is_list) expect(")");
  }

  // An alternative may begin a line of its own.
  bool skip_bar() {
    const std::string_view before = rest_;
    skip_blanks(/*with_line_ends=*/true);
    if (skip("|")) return true;
    rest_ = before;
    return false;
  }

  LarkNode choice(int depth) {
    if (depth > kMaxDepth) stop("groups are nested too deeply");
    LarkNode node{Kind::choice};
    do {
      LarkNode sequence{Kind::sequence};
      while (skip_blanks(depth > 0), !rest_.empty() && !is_among(rest_[0], "\n|)]")) {
        if (skip("->")) {
          name();
        } else {
          sequence.parts.push_back(repeated(atom(depth)));
        }
      }
      node.parts.push_back(std::move(sequence));
    } while (skip_bar());
    return node;
  }

  LarkNode repeated(LarkNode node) {
    std::string quantifier;
    if (skip("~")) {
      quantifier = "{" + word(kDigits, "a count");
      if (skip("..")) quantifier += "," + word(kDigits, "a count");
      quantifier += '}';
    } else if (skip("{")) {
      quantifier = "{" + word(kDigits, "a count");
      if (skip(",")) quantifier.append(",").append((skip_blanks(), take_all(kDigits)));
      expect("}");
      quantifier += '}';
    } else if (!rest_.empty() && is_among(rest_[0], "?*+")) {
      quantifier = take(1);
    } else {
      return node;
    }
    LarkNode repetition{Kind::repetition, std::move(quantifier)};
    repetition.parts.push_back(std::move(node));
    return repetition;
  }

  LarkNode atom(int depth) {
    WorkingMemory::take(4 * sizeof(LarkNode));
    if (skip("\"")) return {Kind::regex, literal_or_range()};
    if (skip("/")) return {Kind::regex, regex()};
    const bool is_optional = skip("[");
    if (!is_optional && !skip("(")) return {Kind::name, name()};
    LarkNode group = choice(depth + 1);
    expect(is_optional ? "]" : ")");
    if (is_optional) group.parts.push_back({Kind::sequence});
    return group;
  }

  // Gives the text up to the closing sign, with its escapes as they are.
  std::string_view quoted(char closing) {
    size_t end = 0;
    while (end < rest_.size() && rest_[end] != closing && rest_[end] != '\n') {
      end += rest_[end] == '\\' ? 2 : 1;
    }
    if (end >= rest_.size() || rest_[end] != closing) stop(fmt::format("a {} is missing", closing));
    return take(end + 1).substr(0, end);
  }

  // A string's escapes mean the same in a regex. Any other backslash is itself.
  static std::string escaped(std::string_view text, bool ignores_case) {
    std::string out;
    for (size_t at = 0; at < text.size(); ++at) {
      const char next = text[at];
      const int lower = next | 0x20;
      if (next == '\\' && is_among(text[at + 1], "\"\\nrtfux")) {
        const size_t bytes = text[at + 1] == 'u' ? 6 : text[at + 1] == 'x' ? 4 : 2;
        out += text[at + 1] == '"' ? "\"" : text.substr(at, bytes);
        at += bytes - 1;
      } else if (ignores_case && lower >= 'a' && lower <= 'z') {
        out += fmt::format("[{:c}{:c}]", lower, lower ^ 0x20);
      } else {
        if (is_among(next, R"(\^$.|?*+()[]{}-)")) out += '\\';
        out += next;
      }
    }
    return out;
  }

  std::string literal_or_range() {
    const std::string_view text = quoted('"');
    const bool ignores_case = rest_.starts_with('i') && !take(1).empty();
    if (!skip("..")) return escaped(text, ignores_case);
    expect("\"");
    return fmt::format("[{}-{}]", escaped(text, false), escaped(quoted('"'), false));
  }

  std::string regex() {
    const std::string_view source = quoted('/');
    const std::string_view flags = take_all("imslux");
    if (flags.find_first_of("mlx") != flags.npos)
      stop("a regex may have only the flags i, s and u");
    std::string out = is_among('i', flags) ? "(?i:" : "(?:";
    bool is_in_class = false;
    for (size_t at = 0; at < source.size(); ++at) {
      const char next = source[at];
      if (next == '[' || next == ']') is_in_class = next == '[';
      if (next == '.' && !is_in_class) {
        out += is_among('s', flags) ? R"([\s\S])" : R"([^\n])";
        continue;
      }
      out += next;
      if (next == '\\') out += source[++at];
    }
    return out + ')';
  }

  std::string_view source_;
  std::string_view rest_;
  LarkGrammar grammar_;
};

}  // namespace

LarkGrammar parse_lark(std::string_view source) { return LarkParser(source).parse(); }

}  // namespace plait::api
