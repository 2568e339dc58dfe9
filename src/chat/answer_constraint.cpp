#include "chat/answer_constraint.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/strings.h"
#include "grammar/arguments.h"
#include "grammar/regex.h"
#include "grammar/translate.h"
#include "text/syntax/pieces.h"

namespace plait::chat {
namespace {

using Kind = Constraint::Kind;
using Parts = std::vector<Constraint>;

Constraint literal(std::string_view text) { return {Kind::text, std::string(text)}; }
Constraint text_without(std::string_view text) { return {Kind::text_without, std::string(text)}; }
Constraint pattern(std::string_view regex) { return {Kind::regex, std::string(regex)}; }
Constraint sequence(Parts parts) { return {Kind::sequence, "", std::move(parts)}; }
Constraint one_of(Parts parts) { return {Kind::choice, "", std::move(parts)}; }
Constraint zero_or_more(Parts parts) { return {Kind::repetition, "", std::move(parts)}; }
Constraint zero_or_one(Parts parts) { return one_of({sequence(std::move(parts)), sequence({})}); }

// Whitespace may be left out, but not grow, or a weak model would write it for ever.
std::string spelling_regex(std::string_view spelling) {
  std::string regex;
  for (size_t at = 0, end = 0; at < spelling.size(); at = end) {
    end = std::min(spelling.find_first_not_of(" \t\r\n", at), spelling.size());
    const std::string_view space = spelling.substr(at, end - at);
    const char previous = at == 0 ? '\0' : spelling[at - 1];
    if (space.empty()) {
      const char next = spelling[end++];
      if (next == '[' && (previous == ']' || previous == '>')) regex += " ?";
      regex += next == text::kAnyWord     ? R"([-\w.:/]{1,64})"
               : next == text::kAnyNumber ? R"(\d{1,4})"
                                          : grammar::regex_for({&next, 1});
    } else if (end < spelling.size() && text::is_word_character(spelling[end]) &&
               (at == 0 || text::is_word_character(previous))) {
      regex += space;
    } else {
      regex += space == "\n" ? R"(\n{0,2})" : fmt::format("({})?", space);
    }
  }
  return regex;
}

Constraint spelled(const text::Spellings& spellings) {
  std::string regex;
  for (const std::string& spelling : spellings) regex += '|' + spelling_regex(spelling);
  return pattern(std::string_view(regex).substr(1));
}

// Matches a tool's name and its arguments.
Constraint any_tool(const AnswerForm& form) {
  const text::CallSyntax& syntax = form.syntax.calls;
  const Constraint after_name = spelled(syntax.after_name);
  Parts tools;
  for (const Tool& tool : form.tool_use.tools) {
    Constraint arguments = grammar::arguments_constraint(
        tool.schema, {syntax.arguments, tool.is_strict || form.tool_use.is_required});
    arguments.field = tool.path;
    Parts call = {literal(tool.name), after_name, std::move(arguments)};
    if (syntax.name_comes_last) std::swap(call.front(), call.back());
    tools.push_back(sequence(std::move(call)));
  }
  return one_of(std::move(tools));
}

// Matches one opener and the call or calls that it opens.
Constraint call_block(const AnswerForm& form) {
  const text::CallSyntax& syntax = form.syntax.calls;
  Parts block = {spelled(syntax.open), any_tool(form)};
  if (form.tool_use.is_parallel && !syntax.between.empty()) {
    block.push_back(zero_or_more({spelled(syntax.between), block[1]}));
  }
  block.push_back(spelled(syntax.close));
  return sequence(std::move(block));
}

Constraint only_calls(const AnswerForm& form) {
  return sequence({pattern(R"(\n{0,2}| )"), call_block(form)});
}

// Returns the text that commits an answer to a call. Without a guarantee, that is more than the
// first tag, which an answer may merely mention. If it is empty, nothing does.
std::string_view call_trigger(const AnswerForm& form) {
  const text::CallSyntax& syntax = form.syntax.calls;
  const auto before_placeholder = [](std::string_view text) {
    return text.substr(0, text.find_first_of(std::string{text::kAnyWord, text::kAnyNumber}));
  };
  if (!form.is_guaranteed) {
    if (!is_bare_opener(syntax.open[0])) return before_placeholder(syntax.open[0]);
    const std::string_view after_name = trim(before_placeholder(syntax.after_name[0]));
    return std::ranges::any_of(after_name, text::is_word_character) ? after_name : "";
  }
  const auto open = std::ranges::find_if_not(syntax.open, is_bare_opener);
  if (open == syntax.open.end()) return "";
  const std::string_view start = before_placeholder(*open);
  const std::vector<std::string_view> pieces = text::pieces_of(start);
  return !pieces.empty() && text::is_tag(pieces[0]) ? pieces[0]
                                                    : start.substr(0, start.find_first_of(" \n[{"));
}

// Matches any text in which each call fits its tool.
Constraint text_and_calls(const AnswerForm& form) {
  const text::AnswerSyntax& syntax = form.syntax;
  const std::string_view trigger = call_trigger(form);
  const std::string& open = syntax.calls.open[0];
  if (form.is_guaranteed && is_bare_opener(open) && !form.is_continued) {
    // Its first character is all that announces such a call.
    std::string text = "(?![\\s{[])";
    if (open.empty() && !syntax.content.empty()) text = grammar::regex_for(syntax.content[0].open);
    if (!trigger.empty()) text += fmt::format("(?![^]*{})", grammar::regex_for(trigger));
    const Constraint prose = pattern(text + "[^]+");
    return form.tool_use.tools.empty() ? prose : one_of({only_calls(form), prose});
  }
  Constraint prose = text_without(trigger);
  if (form.tool_use.tools.empty()) return prose;
  if (!form.tool_use.is_parallel || syntax.calls.between.empty()) {
    return sequence({prose, zero_or_one({call_block(form)})});
  }
  return sequence({prose, zero_or_more({call_block(form), prose})});
}

Constraint wrapped(const AnswerForm& form, const Constraint& format) {
  const text::AnswerSyntax& syntax = form.syntax;
  if (syntax.content.empty() || form.is_continued) return format;
  text::Spellings openers;
  for (const text::Tags& tags : syntax.content) openers.push_back(tags.open);
  if (!syntax.next_message.empty()) return sequence({pattern(" ?"), spelled(openers), format});
  // The parser looks for the closer only after the opener.
  return one_of(
      {format, sequence({spelled(openers), format, spelled({syntax.content[0].close, ""})})});
}

// Matches a thought, and then `end`. If the prompt has opened none, there may be none.
Constraint thought(const AnswerForm& form, Constraint end) {
  if (form.thinking == Thinking::absent) return sequence({});
  const text::Tags& tags = form.syntax.thinking[0];
  if (form.thinking == Thinking::begun) return sequence({text_without(tags.close), std::move(end)});
  // An opener that is a word follows the role's name after a space.
  const bool is_word = text::is_word_character(tags.open[0]) && !form.syntax.next_message.empty();
  Parts ways = {sequence({}), sequence({pattern(is_word ? " ?" : R"(\n?)"), literal(tags.open),
                                        text_without(tags.close), std::move(end)})};
  // Some templates print the closer alone.
  if (form.syntax.thinks && form.syntax.next_message.empty()) ways.push_back(literal(tags.close));
  return one_of(std::move(ways));
}

Constraint whole_answer(const AnswerForm& form, const std::optional<Constraint>& format) {
  const text::AnswerSyntax& syntax = form.syntax;
  const Constraint close =
      sequence({literal(syntax.thinking[0].close + syntax.next_message), pattern(R"(\n{0,2})")});
  // Calls may also end a thought that is never closed.
  const bool may_stay_open = syntax.next_message.empty() && !is_bare_opener(syntax.calls.open[0]);
  Parts ways;
  if (!form.tool_use.is_required && format) {
    ways.push_back(sequence({thought(form, close), wrapped(form, *format)}));
  }
  if (form.tool_use.is_required || (format && !form.tool_use.tools.empty())) {
    ways.push_back(
        sequence({thought(form, may_stay_open ? zero_or_one({close}) : close), only_calls(form)}));
  } else if (!format) {
    ways.push_back(sequence({thought(form, close), text_and_calls(form)}));
    // The parser checks such calls, so their last piece is enough here.
    const std::vector<std::string_view> pieces = text::pieces_of(trim(syntax.calls.close[0]));
    if (form.thinking == Thinking::begun && may_stay_open && !form.tool_use.tools.empty()) {
      ways.push_back(
          thought(form, spelled({std::string(pieces.empty() ? "}" : pieces.back()) + '\n'})));
    }
  }
  return one_of(std::move(ways));
}

}  // namespace

std::optional<Constraint> answer_constraint(AnswerForm form,
                                            const std::optional<Constraint>& format) {
  std::vector<Tool>& tools = form.tool_use.tools;
  if (!format && tools.empty() && !form.tool_use.forbids_calls) return std::nullopt;
  Constraint whole = whole_answer(form, format);
  if (!form.tool_use.is_required && !grammar::is_within_source_limit(whole)) {
    for (Tool& tool : tools) {
      if (!tool.is_strict) tool.schema = "{}";
    }
    whole = whole_answer(form, format);
  }
  whole.field = format && tools.empty() ? format->field : "tools";
  return whole;
}

}  // namespace plait::chat
