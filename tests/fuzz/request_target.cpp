// A request's body, through all that is done to it without a model.
#include "api/anthropic/request.h"
#include "api/ollama/request.h"
#include "api/openai/request.h"
#include "api/responses/lark.h"
#include "api/responses/request.h"
#include "base/error.h"
#include "base/utf8.h"
#include "chat/answer_constraint.h"
#include "chat/answer_parser.h"
#include "grammar/check.h"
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

void check_cuts_do_not_matter(const chat::AnswerForm& form, std::string_view answer) {
  const auto shared = std::make_shared<const chat::AnswerForm>(form);
  chat::ParsedAnswer whole;
  chat::AnswerParser at_once(shared);
  at_once.push(answer, whole);
  at_once.finish(whole);

  chat::ParsedAnswer streamed;
  chat::AnswerParser by_character(shared);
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
  api::openai::CompletionRequest read =
      api::openai::parse_request(api::openai::Endpoint::chat, body);
  const ChatRequest asked = api::openai::take_chat_request(read);
  const text::ChatSyntax syntax = syntax_for(body.size());
  chat_template.render(asked.conversation);

  const std::optional<Constraint>& format = asked.config.constraint;
  const chat::AnswerForm form =
      chat::answer_form(syntax, "", chat::tool_use_of(asked), format.has_value());
  check_cuts_do_not_matter(form, asked.conversation.messages.back().content.value_or(""));
  if (body.size() % 16 != 0)
    return;  // A grammar of calls takes a hundred times as long as the rest.
  if (const auto constraint = answer_constraint(form, format)) grammar::check(*constraint);
}

}  // namespace

void request(std::string_view body) {
  may_refuse<RequestError>([&] { follow_chat(body); });
  may_refuse<RequestError>([&] {
    const auto completion = api::openai::parse_request(api::openai::Endpoint::completions, body);
    if (completion.config.constraint) grammar::check(*completion.config.constraint);
  });
}

void agent(std::string_view body) {
  may_refuse<RequestError>(
      [&] { chat::tool_use_of(api::anthropic::parse_messages_request(body).chat); });
  may_refuse<RequestError>([&] { chat::tool_use_of(api::ollama::parse_chat_request(body).chat); });
  may_refuse<RequestError>([&] { api::ollama::parse_generate_request(body); });
  may_refuse<RequestError>(
      [&] { chat::tool_use_of(api::responses::parse_response_request(body, nullptr, {}).chat); });
  api::responses::custom_input(std::string(body));
  may_refuse([&] { api::responses::lark_to_regex(body); });
}

}  // namespace plait::fuzz
