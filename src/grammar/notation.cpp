#include "grammar/notation.h"

#include "base/json.h"
#include "base/strings.h"
#include "grammar/regex.h"

namespace plait::grammar {
namespace {

constexpr int kMaxIndent = 32;

// Matches a follower as the parser does, with any whitespace.
std::string follower_regex(std::string_view follower) {
  std::string regex;
  for (const char32_t character : to_characters(follower)) {
    if (character == text::kAnyWord || character == text::kAnyNumber) {
      regex += R"([-\w.:/]+)";
    } else if (character != ' ' && character != '\n') {
      regex += regex_for(to_utf8({&character, 1}));
    }
    if (std::u32string_view(U" \n>{}],)").find(character) != std::u32string_view::npos) {
      regex += R"([ \t\r\n]*)";
    }
  }
  return regex;
}

// Matches the texts in which a bare string would not end early. A closing tag on a line of its own
// also ends it if any tag follows, or always if the call is strict. So a model which has written
// that must go on with the call.
std::string bare_text_regex(const text::ArgumentSyntax& syntax, bool is_strict) {
  std::string followers = R"([^\s\S])";
  for (const std::string& follower : syntax.followers) followers += '|' + follower_regex(follower);
  std::string end =
      fmt::format(R"({}[ \t\r\n]*({}))", regex_for(trim(syntax.string_close)), followers);
  if (syntax.string_close.starts_with('\n')) {
    end += '|' + regex_for(syntax.string_close) + (is_strict ? "" : R"(\s*(<|$))");
  }
  return fmt::format("(?![^]*({}))[^]*", end);
}

}  // namespace

Notation::Notation(RuleSet& rules, AutomatonWriter& automata,
                   std::optional<text::ArgumentSyntax> syntax, bool is_strict)
    : rules_(rules), automata_(automata), syntax_(std::move(syntax)), is_strict_(is_strict) {
  const Symbol indent = rules.repeated(one_of(CharacterSet::of(" \t")), {0, kMaxIndent});
  space_ = rules.add({{}, {literal(" ")}, {literal("\n"), indent}});
  colon_ = rules.add({{literal(":"), rules.repeated(literal(" "), {0, 1})}});
}

// A string is derived as it is, or with its non-ASCII characters escaped.
Symbol Notation::scalar(const Json& value) {
  Symbol plain = literal(value.dump());
  if (value.is_number()) return plain;
  if (!value.is_string()) {
    if (!syntax_ || syntax_->is_json()) return plain;
    return either(plain, {literal(value.is_null() ? "None" : value == true ? "True" : "False")});
  }
  const Symbol escaped = literal(value.dump(-1, ' ', true));
  Symbol json = plain.text == escaped.text ? plain : either(plain, {escaped});
  if (!has_own_quote()) return json;
  const auto& text = value.get_ref<const std::string&>();
  const std::string& quote = syntax_->quote;
  const bool needs_escapes = text.find(quote) != std::string::npos ||
                             (quote.size() == 1 && text.find('\\') != std::string::npos);
  return needs_escapes ? json : either(json, {literal(quote + text + quote)});
}

Symbol Notation::narrowed(const Automaton& texts, const std::string& regex, int max_length) {
  auto entry = regexes_.find(regex);
  if (entry == regexes_.end()) {
    entry = regexes_.emplace(regex, regex_automaton(regex, Match::whole, rules_.budget())).first;
  }
  return automata_.text(texts.intersect(entry->second, rules_.budget()), max_length);
}

// Python's escapes are allowed only where any text is, since they would upset a pattern or a count.
Symbol Notation::in_own_quotes(const Automaton& texts, int max_length) {
  const Symbol quote = literal(syntax_->quote);
  const std::string own = regex_for(syntax_->quote);
  std::string regex = fmt::format("(?![^]*{})[^]*", own);
  if (syntax_->quote.size() == 1) {
    const bool is_free = max_length == kUnbounded && !texts.empty() && texts.takes_anything_from(0);
    regex = fmt::format(R"(([^{}\\]{})*)", own,
                        is_free ? R"(|\\(['"\\nrt]|x[0-9a-f]{2}|u[0-9a-c][0-9a-f]{3}))" : "");
  }
  return rules_.add({{quote, narrowed(texts, regex, max_length), quote}});
}

Symbol Notation::string(const Automaton& texts, int max_length) {
  const std::tuple key{Form::quoted, texts.states(), max_length};
  if (const auto entry = strings_.find(key); entry != strings_.end()) return entry->second;
  const Symbol json = automata_.string(texts, max_length);
  return strings_[key] = has_own_quote() ? either(json, {in_own_quotes(texts, max_length)}) : json;
}

Symbol Notation::string_of_length(Counts lengths) {
  if (!has_own_quote()) return automata_.string_of_length(lengths);
  return string(Automaton::of_lengths({lengths.min, kUnbounded}, rules_.budget()), lengths.max);
}

Symbol Notation::key(const std::string& name) {
  std::vector<Sequence> ways = {{scalar(name), colon_}};
  if (syntax_ && syntax_->has_bare_keys && name.find(':') == std::string::npos) {
    ways.push_back({literal(name), colon_});
  }
  return rules_.add(ways);
}

Symbol Notation::key(const Automaton& names) {
  std::vector<Sequence> ways = {{string(names), colon_}};
  if (syntax_ && syntax_->has_bare_keys) {
    ways.push_back(
        {narrowed(names, R"([^\s:,{}[\]"'<]([^\n:,{}[\]"'<]*[^\s:,{}[\]"'<])?)"), colon_});
  }
  return rules_.add(ways);
}

// Models now and then leave out the whitespace around a delimiter.
Symbol Notation::delimiter(const std::string& text) {
  if (trim(text) == text) return literal(text);
  const auto [entry, is_new] = delimiters_.try_emplace(text);
  if (is_new) entry->second = either(literal(text), {literal(std::string(trim(text)))});
  return entry->second;
}

Symbol Notation::parameter_key(const std::string& name) {
  return rules_.add({{delimiter(syntax_->key_open), literal(name)}});
}

Symbol Notation::parameter_key(const Automaton& names) {
  const std::string regex = R"([^\s<>"=:,(){}[\]]([^\n<>"=:,(){}]{0,62}[^\s<>"=:,(){}])?)";
  return rules_.add({{delimiter(syntax_->key_open), narrowed(names, regex)}});
}

Symbol Notation::bare_string(const std::string& value) {
  return literal(syntax_->string_open + value + syntax_->string_close);
}

Symbol Notation::bare_string(const Automaton& texts, int max_length) {
  const std::tuple key{Form::bare, texts.states(), max_length};
  if (const auto entry = strings_.find(key); entry != strings_.end()) return entry->second;
  // The parser drops the whitespace that the delimiters have, so a text that is held to something
  // must not pass for it.
  const bool is_free = !texts.empty() && texts.takes_anything_from(0);
  const auto spelled = [&](const std::string& text) {
    return is_free ? delimiter(text) : literal(text);
  };
  return strings_[key] =
             rules_.add({{literal(syntax_->string_open),
                          narrowed(texts, bare_text_regex(*syntax_, is_strict_), max_length),
                          spelled(syntax_->string_close)}});
}

Symbol Notation::literal_parameter(const Symbol& value) {
  return rules_.add({{delimiter(syntax_->literal_open), value, delimiter(syntax_->literal_close)}});
}

}  // namespace plait::grammar
