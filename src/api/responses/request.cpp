#include "api/responses/request.h"

#include <algorithm>
#include <array>
#include <iterator>

#include "api/response_format.h"
#include "api/responses/items.h"
#include "api/settings.h"
#include "base/error.h"
#include "base/json.h"

namespace plait::api::responses {
namespace {

// These are for bookkeeping, or are hints about speed, caching, built-in tools and what may be left
// out to save room. A prompt that does not fit is still refused.
constexpr std::array kHarmlessFields = {
    "user",           "client_metadata",  "safety_identifier",      "service_tier",
    "stream_options", "prompt_cache_key", "prompt_cache_retention", "prompt_cache_options",
    "max_tool_calls", "truncation",       "context_management"};

struct EchoedField {
  std::string_view name;
  std::string_view default_json;
};

constexpr EchoedField kEchoedFields[] = {{"instructions", "null"},
                                         {"previous_response_id", "null"},
                                         {"max_output_tokens", "null"},
                                         {"temperature", "null"},
                                         {"top_p", "null"},
                                         {"reasoning", "null"},
                                         {"metadata", "{}"},
                                         {"text", R"({"format":{"type":"text"}})"},
                                         {"tool_choice", R"("auto")"},
                                         {"parallel_tool_calls", "true"}};

// A response's functions must have two members that a request's may leave out.
std::string echoed_tools(const Field& field) {
  if (!field) return "[]";
  Json tools = parse_json(field.json(), field.path());
  for (Json& tool : tools) {
    if (tool["type"] != "function") continue;
    tool.emplace("parameters", nullptr);
    tool.emplace("strict", false);
  }
  return dump_json(tools);
}

void read_echo(Body& body, ReplySettings& reply) {
  for (const auto& [name, default_json] : kEchoedFields) {
    const Field field = body[name];
    reply.echo.emplace_back(name, field ? field.json() : std::string(default_json));
  }
  reply.echo.emplace_back("tools", echoed_tools(body["tools"]));
}

std::optional<Constraint> read_text_format(const Field& format) {
  const std::string type = format ? format["type"].as<std::string>() : "text";
  if (type == "text") return std::nullopt;
  if (type == "json_object") return any_object(format);
  if (type != "json_schema")
    format["type"].reject_as_not(R"("text", "json_object" or "json_schema")");
  if (!format["schema"].is_object()) format["schema"].reject_as_not("a JSON schema");
  return schema_constraint(format["schema"]);
}

GenerationConfig read_response_config(Body& body) {
  GenerationConfig config = read_single_config(body);
  if (const Field limit = body["max_output_tokens"]) {
    config.max_tokens = limit.as<int>();
    if (*config.max_tokens < 1 && *config.max_tokens != -1) limit.reject_as_not("at least 1");
  }
  if (auto format = read_text_format(body["text"]["format"])) config.constraint = std::move(format);
  const Field include = body["include"];
  bool wants_logprobs = false;
  for (size_t index = 0; index < include.size(); ++index) {
    wants_logprobs |= include[index].as<std::string>() == "message.output_text.logprobs";
  }
  config.logprobs = read_top_logprobs(body, wants_logprobs);
  return config;
}

Turns read_earlier_turns(const Field& id, Store* store, std::string_view owner) {
  if (!id) return {};
  const auto name = id.as<std::string>();
  const std::shared_ptr<const StoredResponse> previous = store ? store->find(name, owner) : nullptr;
  if (!previous) {
    throw RequestError(id.path(), "Previous " + not_stored_message(name),
                       "previous_response_not_found");
  }
  return previous->turns;
}

std::vector<Message> all_messages(const Field& instructions, const ReplySettings& reply) {
  std::vector<Message> messages;
  if (!instructions.is_unset()) messages.push_back({"system", instructions.as<std::string>()});
  for (const auto& turn : reply.earlier_turns) {
    // Its strings are copied here, and on the way to the template. Its images are shared.
    WorkingMemory::take(3 * stored_text_bytes(turn->messages));
    std::ranges::copy(turn->messages, std::back_inserter(messages));
  }
  std::ranges::copy(reply.input, std::back_inserter(messages));
  return messages;
}

}  // namespace

ResponseRequest parse_response_request(std::string_view text, Store* store, std::string_view owner,
                                       Fetches* fetches) {
  Body body(text);
  for (const char* name : kHarmlessFields) body[name];
  for (const char* name : {"background", "conversation", "prompt", "moderation"}) {
    if (!body[name].is_unset()) reject(name, "{} is not supported. Leave it out.", name);
  }
  ResponseRequest request{.model = read_model_name(body),
                          .chat = {.config = read_response_config(body)},
                          .stream = body["stream"].maybe<bool>().value_or(false),
                          .images = ImageReader(fetches)};
  ChatRequest& chat = request.chat;
  ReplySettings& reply = request.reply;
  reply.is_stored = body["store"].maybe<bool>().value_or(true) && store != nullptr;
  reply.earlier_turns = read_earlier_turns(body["previous_response_id"], store, owner);

  ToolReader tools;
  tools.add(body["tools"]);
  ItemReader items(store, owner, tools, request.images);
  items.add_all(body["input"]);
  reply.input = items.take_messages();
  chat.conversation.messages = all_messages(body["instructions"], reply);
  if (chat.conversation.messages.empty()) {
    body["input"].reject_as_not("a string or an array of at least one message");
  }
  chat.conversation.continue_final_message = items.ends_unfinished();
  reply.continues_input = items.ends_unfinished();
  chat.conversation.template_kwargs_json =
      read_template_kwargs(body, {.effort = body["reasoning"]["effort"].maybe<std::string>(),
                                  .verbosity = body["text"]["verbosity"].maybe<std::string>()});
  chat.tool_choice = tools.read_choice(body["tool_choice"]);
  chat.tool_choice.parallel &= body["parallel_tool_calls"].maybe<bool>().value_or(true);
  tools.move_to(chat, reply.tools);

  read_echo(body, reply);
  if (!reply.is_stored) {
    reply.earlier_turns.clear();
    reply.input.clear();
  }
  request.unknown_fields = body.unread_keys();
  return request;
}

}  // namespace plait::api::responses
