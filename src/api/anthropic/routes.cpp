#include "api/anthropic/routes.h"

#include <cstdint>
#include <utility>

#include "api/anthropic/reply.h"
#include "api/anthropic/request.h"
#include "api/chat_task.h"
#include "api/queries.h"
#include "base/error.h"
#include "base/json_writer.h"

namespace plait::api::anthropic {
namespace {

std::int64_t count_tokens(std::string_view body, const RequestContext& context) {
  MessagesRequest request = parse_messages_request(body, context.fetches);
  const ServedModel& model = context.models.generator(request.model, request.chat.config);
  request.images.finish(model.engine);
  return std::ssize(chat::prompt_of(model.engine, std::move(request.chat)));
}

// Clients recognize these words, and drop as much of their history as the numbers call for.
[[noreturn]] void reject_overflow(std::string_view body, const RequestContext& context,
                                  const ServedModel& model) {
  // Only a text that is surely twice the context can fail to be counted.
  std::int64_t tokens = 2 * std::int64_t{model.max_tokens};
  try {
    tokens = count_tokens(body, context);
  } catch (const RequestError&) {
  } catch (const MemoryShortage&) {
  }
  throw RequestError(
      "messages",
      fmt::format("prompt is too long: {} tokens > {} maximum", tokens, model.max_tokens - 1),
      RequestError::kContextLengthExceeded);
}

}  // namespace

std::unique_ptr<Task> prepare_message(std::string_view body, const RequestContext& context) {
  MessagesRequest request = parse_messages_request(body, context.fetches);
  warn_of_unknown_fields(request.unknown_fields);
  const ServedModel& model = context.models.generator(request.model, request.chat.config);
  request.images.finish(model.engine);
  const size_t held_bytes =
      request.chat.tools.empty() ? 0 : body.size() - request.images.body_bytes();
  try {
    return make_chat_task(model.engine, chat::prepare(model.engine, std::move(request.chat)),
                          make_message_writer(model.name, model.max_tokens),
                          stream_format_if(request.stream, context, StreamFormat::sse), held_bytes);
  } catch (const RequestError& error) {
    if (error.code() != RequestError::kContextLengthExceeded) throw;
  }
  reject_overflow(body, context, model);
}

std::string answer_count_tokens(std::string_view body, const RequestContext& context) {
  const std::int64_t tokens = count_tokens(body, context);
  return json_object([&](JsonWriter& json) { json.member("input_tokens", tokens); });
}

std::string model_json(const engine::ModelStatus& model) {
  return json_object([&](JsonWriter& json) {
    json.member("type", "model");
    json.member("id", model.name);
    json.member("display_name", model.name);
    json.member("created_at", rfc3339(model.created));
    json.member("lifecycle", "active");
    json.member("takes_images", model.facts.takes_images);
    write_max_tokens(json.key("max_input_tokens"), model);
    write_max_tokens(json.key("max_tokens"), model);
  });
}

std::string model_list_json(const ModelList& models) {
  return json_object([&](JsonWriter& json) {
    json.key("data").array([&] {
      for (const engine::ModelStatus& model : models) json.raw(anthropic::model_json(model));
    });
    json.member("has_more", false);
    json.key("first_id").text_or_null(models.empty() ? "" : models.front().name);
    json.key("last_id").text_or_null(models.empty() ? "" : models.back().name);
  });
}

}  // namespace plait::api::anthropic
