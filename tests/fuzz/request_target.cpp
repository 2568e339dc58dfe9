// A request's body, through all that is done to it without a model.
#include "base/error.h"
#include "base/utf8.h"
#include "grammar/check.h"
#include "openai/answer_constraint.h"
#include "openai/answer_parser.h"
#include "openai/request.h"
#include "targets.h"
#include "text/chat_tools.h"

namespace plait::fuzz {
namespace {

// No field of the body says what the model's template can do, so its size picks.
text::ChatSyntax syntax_for(size_t size) {
  constexpr size_t kSyntaxes = static_cast<size_t>(text::CallSyntax::unknown) + 1;
  const auto bit = [size](int place) { return (size >> place & 1) != 0; };
  return {static_cast<text::CallSyntax>(size % kSyntaxes),
          bit(0),
          bit(1),
          bit(2),
          bit(3),
          bit(4),
          bit(5)};
}

void check_cuts_do_not_matter(const openai::AnswerForm& form, std::string_view answer) {
  const auto shared = std::make_shared<const openai::AnswerForm>(form);
  openai::ParsedAnswer whole;
  openai::AnswerParser at_once(shared);
  at_once.push(answer, whole);
  at_once.finish(whole);

  openai::ParsedAnswer streamed;
  openai::AnswerParser by_character(shared);
  for (size_t bytes = 0; !answer.empty(); answer.remove_prefix(bytes)) {
    bytes = utf8::first_character(answer).bytes;
    by_character.push(answer.substr(0, bytes), streamed);
  }
  by_character.finish(streamed);
  PLAIT_CHECK(whole.content == streamed.content && whole.reasoning == streamed.reasoning);
}

// The last message stands in for the model's answer too.
void follow_chat(std::string_view body) {
  static const auto chat_template = text::ChatTemplate::from_source(
      "{{ tools | tojson }}{{ enable_thinking }}{% for m in messages %}{{ m }}{% endfor %}", {});
  const openai::CompletionRequest chat = openai::parse_request(openai::Endpoint::chat, body);
  const text::ChatSyntax syntax = syntax_for(body.size());
  text::render_prompt(chat_template, syntax, chat.conversation);

  const std::optional<Constraint>& format = chat.config.constraint;
  const openai::AnswerForm form = answer_form(syntax, "", chat.tool_use, format.has_value());
  check_cuts_do_not_matter(form, chat.conversation.messages.back().content.value_or(""));
  if (body.size() % 16 != 0)
    return;  // A grammar of calls takes a hundred times as long as the rest.
  if (const auto constraint = answer_constraint(form, format)) grammar::check(*constraint);
}

}  // namespace

void request(std::string_view body) {
  may_refuse<RequestError>([&] { follow_chat(body); });
  may_refuse<RequestError>([&] {
    const auto completion = openai::parse_request(openai::Endpoint::completions, body);
    if (completion.config.constraint) grammar::check(*completion.config.constraint);
  });
}

}  // namespace plait::fuzz
