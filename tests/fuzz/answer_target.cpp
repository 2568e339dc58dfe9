// A model's answer, through the streaming parser. Two bytes choose the syntax and the request.
#include <memory>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "base/utf8.h"
#include "chat/answer_parser.h"
#include "targets.h"
#include "text/chat_template.h"

namespace plait::fuzz {
namespace {

std::string parsed_in_steps(const std::shared_ptr<const chat::AnswerForm>& form,
                            std::string_view text, bool by_character) {
  chat::AnswerParser parser(form);
  chat::ParsedAnswer result;
  for (size_t bytes = 0; !text.empty(); text.remove_prefix(bytes)) {
    bytes = by_character ? static_cast<size_t>(utf8::first_character(text).bytes) : text.size();
    parser.push(text.substr(0, bytes), result);
    PLAIT_CHECK(utf8::is_valid(result.content) && utf8::is_valid(result.reasoning));
  }
  parser.finish(result);
  std::string all = result.reasoning + '|' + result.content;
  for (const chat::ParsedAnswer::Call& call : result.calls) all += '|' + call.name + call.arguments;
  return all;
}

}  // namespace

const text::AnswerSyntax& syntax_number(size_t number) {
  static const std::vector<text::AnswerSyntax> syntaxes = [] {
    std::vector<text::AnswerSyntax> all;
    for (const Json& entry : read_json_file(PLAIT_FUZZ_SYNTAXES)) {
      all.push_back(text::learn_syntax(
          text::ChatTemplate::from_source(entry["template"].get<std::string>(), {})));
    }
    return all;
  }();
  return syntaxes[number % syntaxes.size()];
}

void answer(std::string_view choices_and_text) {
  if (choices_and_text.size() < 2) return;
  const auto has = [&](int bit) { return (choices_and_text[1] >> bit & 1) != 0; };
  const char* schema = R"({"properties": {"s": {"type": "string"}, "n": {"type": "number"}}})";
  const auto form = std::make_shared<const chat::AnswerForm>(chat::answer_form(
      syntax_number(static_cast<unsigned char>(choices_and_text[0])), has(0) ? "<think>" : "",
      {.tools = {{"f", schema, "", has(1)}, {"g", "{}"}}}, has(2)));
  const std::string text = utf8::repair(choices_and_text.substr(2));
  PLAIT_CHECK(parsed_in_steps(form, text, false) == parsed_in_steps(form, text, true));
}

}  // namespace plait::fuzz
