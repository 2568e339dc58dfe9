#include "api/responses/routes.h"

#include <utility>

#include "api/chat_task.h"
#include "api/responses/reply.h"
#include "base/json_writer.h"

namespace plait::api::responses {
namespace {

RequestError with_response_names(const RequestError& error) {
  const std::string& field = error.field();
  if (field == "messages" || field == "prompt") return {"input", error.what(), error.code()};
  if (field == "logprobs") return {"top_logprobs", error.what(), error.code()};
  return error;
}

}  // namespace

std::unique_ptr<Task> prepare_response(std::string_view body, const RequestContext& context) {
  ResponseRequest request =
      parse_response_request(body, context.store, context.owner, context.fetches);
  warn_of_unknown_fields(request.unknown_fields);
  const ServedModel& model = context.models.generator(request.model, request.chat.config);
  request.images.finish(model.engine);
  // The tools are kept twice, to be parsed and to be repeated. Referenced items are not in the
  // body.
  const size_t held_bytes =
      2 * (body.size() - request.images.body_bytes()) + stored_text_bytes(request.reply.input);
  try {
    return make_chat_task(
        model.engine, chat::prepare(model.engine, std::move(request.chat)),
        make_response_writer(model.name, model.token_bytes(), std::move(request.reply),
                             context.store, std::string(context.owner)),
        stream_format_if(request.stream, context, StreamFormat::sse), held_bytes);
  } catch (const RequestError& error) {
    throw with_response_names(error);
  }
}

std::string answer_input_tokens(std::string_view body, const RequestContext& context) {
  ResponseRequest request =
      parse_response_request(body, context.store, context.owner, context.fetches);
  const ServedModel& model = context.models.generator(request.model, request.chat.config);
  request.images.finish(model.engine);
  const size_t tokens = chat::prompt_of(model.engine, std::move(request.chat)).size();
  return json_object([&](JsonWriter& json) {
    json.member("object", "response.input_tokens");
    json.member("input_tokens", tokens);
  });
}

std::string deleted_json(std::string_view id) {
  return json_object([&](JsonWriter& json) {
    json.member("id", id);
    json.member("object", "response");
    json.member("deleted", true);
  });
}

}  // namespace plait::api::responses
