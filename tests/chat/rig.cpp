#include "chat/rig.h"

#include <gtest/gtest.h>

#include "base/json.h"
#include "base/utf8.h"
#include "chat/answer_constraint.h"
#include "grammar/parser.h"
#include "grammar/translate.h"
#include "support/files.h"
#include "text/chat_template.h"

namespace plait::chat {

Json small_templates() { return read_json_file(test::fixture("call_syntaxes.json")); }

ToolUse usual_tools() {
  const std::string schema = R"({"type": "object", "$defs": {"E": {"enum": ["1", "2"]}},
      "additionalProperties": false, "properties": {
      "s": {"type": "string"}, "n": {"type": "number"}, "b": {"type": "boolean"},
      "o": {"type": "object"}, "e": {"$ref": "#/$defs/E"}, "m": {"type": ["string", "null"]},
      "p": {"type": "string", "maxLength": 5}, "l": {"type": "array"}, "any": {},
      "long": {"type": "string", "minLength": 2}, "day": {"type": "string", "format": "date"},
      "u": {"anyOf": [{"type": "integer"}, {"type": "string"}]}}})";
  return {.tools = {{"f", schema}, {"g", "{}"}}};
}

std::shared_ptr<const AnswerForm> form_of(const std::string& kind, std::string_view prompt_end,
                                          bool is_formatted) {
  static std::map<std::string, text::AnswerSyntax> learned;
  if (!learned.contains(kind)) {
    const auto source = small_templates().at(kind).at("template").get<std::string>();
    learned[kind] = text::learn_syntax(text::ChatTemplate::from_source(source, {}));
  }
  return std::make_shared<AnswerForm>(
      answer_form(learned[kind], prompt_end, usual_tools(), is_formatted));
}

std::string parsed(const std::shared_ptr<const AnswerForm>& form,
                   const std::vector<std::string_view>& deltas) {
  AnswerParser parser(form);
  std::string reasoning;
  std::string content;
  std::string calls;
  int count = 0;
  const auto join = [&](const ParsedAnswer& part) {
    reasoning += part.reasoning;
    content += part.content;
    for (const ParsedAnswer::Call& call : part.calls) {
      if (!call.name.empty()) ++count;
      EXPECT_EQ(call.index, count - 1);
      calls += (call.name.empty() ? "" : "|") + call.name + call.arguments;
    }
  };
  for (const std::string_view delta : deltas) {
    ParsedAnswer part;
    parser.push(delta, part);
    join(part);
  }
  ParsedAnswer last;
  parser.finish(last);
  join(last);
  if (count > 0 && !parser.has_whole_calls()) calls += "...";
  return (reasoning.empty() ? "" : "(" + reasoning + ")") + content + calls;
}

std::vector<std::string_view> characters_of(std::string_view text) {
  std::vector<std::string_view> characters;
  for (; !text.empty(); text.remove_prefix(characters.back().size())) {
    characters.push_back(text.substr(0, utf8::first_character(text).bytes));
  }
  return characters;
}

grammar::Network grammar_of(const AnswerForm& form) {
  return grammar::translate(answer_constraint(form, std::nullopt).value());
}

bool is_allowed(const grammar::Network& network, std::string_view text) {
  grammar::EarleyClosure closure;
  grammar::Parser parser(network, closure);
  grammar::Work work = 0;
  grammar::StateId state = parser.start(work);
  for (const char byte : text) {
    if (state > 0) state = parser.next(state, static_cast<std::uint8_t>(byte), work);
  }
  return state > 0 && parser.accepts(state);
}

}  // namespace plait::chat
