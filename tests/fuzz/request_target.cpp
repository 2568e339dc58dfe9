// A request's body, through all that is done to it without a model.
#include "api/anthropic/request.h"
#include "api/custom_tool.h"
#include "api/lark.h"
#include "api/ollama/request.h"
#include "api/openai/request.h"
#include "api/responses/request.h"
#include "base/error.h"
#include "chat/answer_constraint.h"
#include "engine/runtime/keep_alive.h"
#include "grammar/check.h"
#include "targets.h"
#include "text/chat_template.h"

namespace plait::fuzz {
namespace {

void follow_chat(std::string_view body) {
  static const auto chat_template = text::ChatTemplate::from_source(
      "{{ tools | tojson }}{{ enable_thinking }}{% for m in messages %}{{ m }}{% endfor %}", {});
  api::openai::CompletionRequest read =
      api::openai::parse_request(api::openai::Endpoint::chat, body);
  const ChatRequest asked = api::openai::take_chat_request(read);
  const text::AnswerSyntax& syntax = syntax_number(body.size() / 16);
  chat_template.render(asked.conversation);

  const std::optional<Constraint>& format = asked.config.constraint;
  const chat::AnswerForm form =
      chat::answer_form(syntax, "", chat::tool_use_of(asked), format.has_value());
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
  engine::parse_duration(body);
  api::custom_input(std::string(body));
  may_refuse([&] { api::lark_to_regex(body); });
}

}  // namespace plait::fuzz
