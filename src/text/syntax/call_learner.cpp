#include "text/syntax/call_learner.h"

#include <algorithm>

#include "base/strings.h"
#include "text/syntax/pieces.h"

namespace plait::text {
namespace {

using Parts = std::vector<std::string>;

constexpr const char* kOneString = R"({"zqa": "zqone"})";
constexpr const char* kOtherString = R"({"zqa": "zqtwo"})";
constexpr size_t kMaxDelimiterBytes = 200;  // A longer text is the template's talk, not a call's.

void replace_each(std::string& text, std::string_view part, std::string_view other) {
  for (size_t at = text.find(part); at != std::string::npos;
       at = text.find(part, at + other.size())) {
    text.replace(at, part.size(), other);
  }
}

// Puts placeholders for ids, for a name that is printed again, and for the index of a call.
std::string generalized(std::string_view delimiter) {
  std::string text(delimiter);
  for (const char* word : {Probe::kIds[0], Probe::kIds[1], Probe::kNames[0], Probe::kNames[1]}) {
    replace_each(text, word, {&kAnyWord, 1});
  }
  const auto continues_word = [&](size_t at) {
    return at < text.size() && text[at] != '_' && is_word_character(text[at]);
  };
  for (size_t at = 0; at < text.size(); ++at) {
    const bool is_index = text[at] >= '0' && text[at] <= '2';
    if (is_index && !continues_word(at - 1) && !continues_word(at + 1)) text[at] = kAnyNumber;
  }
  return text;
}

// If the text around the only key and value is that of an object, this takes the object away.
bool take_object(std::string& before_key, std::string colon, std::string& after_value,
                 ArgumentSyntax& syntax) {
  if (!before_key.ends_with('"') && !before_key.ends_with('\'')) return false;
  const char quote = before_key.back();
  const std::string_view before =
      without_trailing_space(std::string_view(before_key).substr(0, before_key.size() - 1));
  std::erase(colon, ' ');
  if (!before.ends_with('{') || colon != std::string{quote, ':', quote} ||
      !after_value.starts_with(quote)) {
    return false;
  }
  const std::string_view after = without_leading_space(std::string_view(after_value).substr(1));
  if (!after.starts_with('}')) return false;
  syntax.quote = {quote};
  before_key.resize(before.size() - 1);
  after_value.erase(0, after_value.size() - after.size() + 1);
  return true;
}

// Learns whether strings have escapes, and how the strings and keys inside a value are written.
bool learn_literals(const Probe& probe, ArgumentSyntax& syntax) {
  const std::string printed =
      probe.print(probe.calling({R"({"zqa": "zqone\"\nzqtwo", "zqb": [{"zqc": "zqthree"}]})"}));
  if (const auto parts = cut_at_markers(printed, {"zqb", "zqc", "zqthree"})) {
    const size_t colon = (*parts)[2].find(':');
    const std::string quote(trim(std::string_view((*parts)[2]).substr(colon + 1)));
    if (colon != std::string::npos && !quote.empty()) {
      syntax.quote = quote;
      syntax.has_bare_keys = colon == 0;
    }
  }
  syntax.has_bare_strings = printed.find("zqone\"\nzqtwo") != std::string::npos;
  if (syntax.has_bare_strings) return !trim(syntax.string_close).empty();
  if (syntax.string_open == syntax.literal_open + '\'') syntax.quote = "'";
  return syntax.string_open.size() == syntax.literal_open.size() + 1;
}

// What follows a value in the middle and at the end has its closer in common, and what precedes a
// key at the start and in the middle its opener. This takes those two away.
bool take_parameters(const Probe& probe, std::string& before_key, std::string& after_value,
                     ArgumentSyntax& syntax) {
  const auto strings =
      cut_at_markers(probe.print(probe.calling({R"({"zqa": "zqone", "zqb": "zqtwo"})"})),
                     {"zqa", "zqone", "zqb", "zqtwo"});
  const auto numbers = cut_at_markers(probe.print(probe.calling({R"({"zqa": 7301, "zqb": 7302})"})),
                                      {"zqa", "7301", "zqb", "7302"});
  if (!strings || !numbers) return false;
  const auto closer = [](const Parts& parts) {
    return std::string(without_trailing_space(common_start(parts[2], parts[4])));
  };
  syntax = {.is_object = false,
            .string_open = (*strings)[1],
            .string_close = closer(*strings),
            .literal_open = (*numbers)[1],
            .literal_close = closer(*numbers)};
  const std::string middle = (*strings)[2].substr(syntax.string_close.size());
  syntax.key_open = common_end(before_key, middle);
  syntax.separator = middle.substr(0, middle.size() - syntax.key_open.size());
  if (!after_value.starts_with(syntax.string_close)) return false;
  before_key.resize(before_key.size() - syntax.key_open.size());
  after_value.erase(0, syntax.string_close.size());
  return !trim(syntax.literal_open).empty() && !trim(syntax.string_open).empty() &&
         learn_literals(probe, syntax);
}

// Gives it without `"id": "..."` or [CALL_ID]..., which models often leave out.
std::string without_id(std::string text) {
  const size_t id = text.find_first_of({kAnyWord, kAnyNumber});
  if (id == std::string::npos || id < 2) return text;
  if (text[id - 1] == '"' && text.substr(id + 1).starts_with('"')) {
    const size_t key_end = text.rfind('"', id - 2);
    if (key_end == std::string::npos || key_end == 0) return text;
    size_t begin = text.rfind('"', key_end - 1);
    if (begin == std::string::npos) return text;
    size_t end = id + 2;
    if (text.substr(end).starts_with(',')) {
      end = std::min(text.find('"', end), text.size());
    } else {
      begin = std::min(text.rfind(',', begin), begin);
    }
    return text.erase(begin, end - begin);
  }
  const std::string_view tag = pieces_of(std::string_view(text).substr(0, id)).back();
  if (tag.ends_with("ID]")) text.erase(id - tag.size(), tag.size() + 1);
  return text;
}

void add_spelling(Spellings& spellings, std::string spelling) {
  if (std::ranges::count(spellings, spelling) == 0) spellings.push_back(std::move(spelling));
}

// Gives as much of a delimiter as sets it apart from ordinary text.
std::string start_of(std::string_view delimiter) {
  std::string start;
  for (const std::string_view piece : pieces_of(trim(delimiter))) {
    start += piece;
    if (piece.starts_with('<') || is_tag(piece)) break;
  }
  return start;
}

void list_followers(CallSyntax& syntax) {
  ArgumentSyntax& arguments = syntax.arguments;
  std::string next = arguments.separator + arguments.key_open;
  if (trim(arguments.key_open).empty()) {
    next += std::string{kAnyWord} + std::string(pieces_of(trim(arguments.literal_open))[0]);
  }
  arguments.followers = {std::string(trim(next))};
  for (const Spellings* spellings : {&syntax.between, &syntax.close}) {
    for (const std::string& spelling : *spellings)
      add_spelling(arguments.followers, start_of(spelling));
  }
  // A model may skip one closing tag.
  for (const std::string_view piece : pieces_of(syntax.close[0])) {
    if (is_tag(piece)) add_spelling(arguments.followers, std::string(piece));
  }
  std::erase(arguments.followers, "");
}

// Learns what separates calls. `value_end` is the end of the first one's arguments.
void learn_between(const Probe& probe, size_t value_end_bytes, CallSyntax& syntax) {
  const std::string printed = probe.print(probe.calling({kOneString, kOtherString}));
  const auto parts = syntax.name_comes_last ? cut_at_markers(printed, {Probe::kNames[0], "zqa"})
                                            : cut_at_markers(printed, {"zqone", Probe::kNames[1]});
  if (!parts || (*parts)[1].size() < value_end_bytes) return;
  std::string between = (*parts)[1].substr(value_end_bytes);
  if (syntax.name_comes_last) between.resize(std::min(between.rfind('{'), between.size()));
  // The template may give each call a turn of its own.
  if (probe.without_turn_end(between) != between || between.size() > kMaxDelimiterBytes) return;
  syntax.between = {generalized(between)};

  // If nothing encloses the calls, each closes alike, and any more belongs to the next turn.
  if (!syntax.open[0].empty() && syntax.between[0].ends_with(syntax.open[0])) {
    const std::string own(common_start(syntax.close[0], syntax.between[0]));
    if (trim(own) != trim(syntax.close[0])) syntax.close.insert(syntax.close.begin(), own);
  }
}

}  // namespace

std::string_view without_thinking(std::string_view text, const Tags& thinking) {
  for (const std::string& tag : {thinking.close, thinking.open}) {
    const size_t at = text.rfind(tag);
    if (at != std::string_view::npos) text.remove_prefix(at + tag.size());
  }
  return without_leading_space(text);
}

std::optional<CallSyntax> learn_calls(Probe& probe, const Tags& thinking) {
  std::string printed = probe.print(probe.calling({kOneString}));
  if (printed.find(Probe::kNames[0]) == std::string::npos) {
    probe.put_names_in_ids();
    printed = probe.print(probe.calling({kOneString}));
  }
  CallSyntax syntax;
  std::string head, after_name, tail;
  size_t value_end_bytes = 0;
  if (auto parts = cut_at_markers(printed, {Probe::kNames[0], "zqa", "zqone"})) {
    head = (*parts)[0];
    after_name = (*parts)[1];
    tail = (*parts)[3];
    if (!take_object(after_name, (*parts)[2], tail, syntax.arguments) &&
        !take_parameters(probe, after_name, tail, syntax.arguments)) {
      return std::nullopt;
    }
    value_end_bytes = (*parts)[3].size() - tail.size();
  } else if ((parts = cut_at_markers(printed, {"zqa", "zqone", Probe::kNames[0]}))) {
    syntax.name_comes_last = true;
    head = (*parts)[0];
    after_name = (*parts)[2];
    tail = (*parts)[3];
    if (!take_object(head, (*parts)[1], after_name, syntax.arguments)) return std::nullopt;
  } else {
    return std::nullopt;
  }
  syntax.open = {generalized(without_thinking(probe.without_turn_start(head), thinking))};
  syntax.after_name = {generalized(after_name)};
  syntax.close = {generalized(probe.without_turn_end(tail))};
  for (const Spellings* spellings : {&syntax.open, &syntax.after_name, &syntax.close}) {
    if (spellings->front().size() > kMaxDelimiterBytes) return std::nullopt;
  }
  learn_between(probe, value_end_bytes, syntax);
  return syntax;
}

void complete_calls(CallSyntax& syntax) {
  // With no opener of its own, a call that follows content opens as one that follows a call.
  if (syntax.open[0].empty() && !syntax.between.empty()) {
    add_spelling(syntax.open, std::string(trim(syntax.between[0])));
  }
  for (Spellings* spellings : {&syntax.open, &syntax.after_name, &syntax.between, &syntax.close}) {
    if (!spellings->empty()) add_spelling(*spellings, without_id(spellings->front()));
  }
  for (const auto& [key, other] : {std::pair(R"("arguments")", R"("parameters")"),
                                   std::pair(R"("parameters")", R"("arguments")")}) {
    std::string spelling = syntax.after_name[0];
    replace_each(spelling, key, other);
    add_spelling(syntax.after_name, std::move(spelling));
  }
  if (!syntax.arguments.is_object) list_followers(syntax);
}

}  // namespace plait::text
