#include "api/ollama/request.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "api/openai/conversation.h"
#include "api/openai/tools.h"
#include "api/response_format.h"
#include "api/settings.h"
#include "base/error.h"
#include "engine/runtime/keep_alive.h"

namespace plait::api::ollama {
namespace {

// The first ones say how to load a model, which the server's flags decide here. Ollama itself no
// longer acts on the rest.
constexpr auto kIdleOptions = std::to_array<std::string_view>(
    {"num_ctx", "num_batch", "num_gpu", "main_gpu", "num_thread", "num_keep", "numa", "low_vram",
     "use_mmap", "use_mlock", "f16_kv", "logits_all", "vocab_only", "embedding_only", "mirostat",
     "mirostat_tau", "mirostat_eta", "tfs_z", "penalize_newline"});

// Gives false if it knows no such option.
bool read_option(const std::string& name, const Field& value, GenerationConfig& config) {
  if (name == "temperature") {
    config.temperature = value.as<float>();
  } else if (name == "top_p") {
    config.top_p = value.as<float>();
  } else if (name == "top_k") {
    config.top_k = value.as<int>();
  } else if (name == "min_p") {
    config.min_p = value.as<float>();
  } else if (name == "repeat_penalty") {
    if (value.as<float>() != 0) config.repetition_penalty = value.as<float>();
  } else if (name == "presence_penalty") {
    config.presence_penalty = value.as<float>();
    config.presence_penalty_is_set = true;
  } else if (name == "frequency_penalty") {
    config.frequency_penalty = value.as<float>();
    config.frequency_penalty_is_set = true;
  } else if (name == "seed") {
    if (value.as<std::uint64_t>() != UINT64_MAX) config.seed = value.as<std::uint64_t>();
  } else if (name == "stop") {
    config.stop = read_stop(value);
  } else if (name == "num_predict") {
    config.max_tokens = value.as<int>() > 0 ? value.as<int>() : -1;
  } else if (name == "typical_p") {
    if (value.as<float>() != 1)
      reject(value.path(), "{} is not supported. Leave it out.", value.path());
  } else {
    return name == "repeat_last_n" || std::ranges::count(kIdleOptions, name) > 0;
  }
  return true;
}

void read_options(const Field& options, AnswerRequest& request) {
  constexpr size_t kMaxOptions = 256;  // Each is looked up by its name.
  const auto members = options.members();
  if (members.size() > kMaxOptions) options.reject_as_not("an object of at most 256 options");
  for (const auto& member : members) {
    if (!read_option(member.first, options[member.first], request.chat.config)) {
      request.unknown_fields.push_back("options." + member.first);
    }
  }
  if (options["repeat_last_n"].maybe<int>() == 0) request.chat.config.repetition_penalty = 1;
}

std::optional<Constraint> read_format(const Field& format) {
  if (format.is_object()) return schema_constraint(format);
  if (format.is_unset()) return std::nullopt;
  if (!format.is_string() || format.as<std::string>() != "json") {
    format.reject_as_not(R"("json" or a JSON schema)");
  }
  return any_object(format);
}

TemplateHints read_think(const Field& think) {
  if (!think.is_string()) return {.thinks = think.maybe<bool>()};
  return {.effort = think.as<std::string>(), .thinks = true};
}

// Its messages are OpenAI's, but for a few names.
Message read_chat_message(const Field& field, ImageReader& images) {
  Message message = openai::read_message(field, images, /*needs_content=*/false);
  if (const Field thinking = field["thinking"]; !thinking.is_unset()) {
    message.reasoning_content = thinking.as<std::string>();
  }
  if (const Field name = field["tool_name"]) message.name = name.as<std::string>();
  if (!message.content && message.tool_calls.empty()) message.content = "";
  return message;
}

AnswerRequest read_shared_fields(Body& body, Fetches* fetches) {
  // A prompt that does not fit is refused, whatever these allow.
  for (const char* name : {"truncate", "shift"}) body[name];
  AnswerRequest request{.model = read_model_name(body),
                        .images = ImageReader(fetches),
                        .stream = body["stream"].maybe<bool>().value_or(true),
                        .keep_alive = read_keep_alive(body)};
  read_options(body["options"], request);
  GenerationConfig& config = request.chat.config;
  config.constraint = read_format(body["format"]);
  config.logprobs = read_top_logprobs(body, body["logprobs"].maybe<bool>().value_or(false));
  config.cache_salt = body["cache_salt"].maybe<std::string>().value_or("");
  request.chat.conversation.template_kwargs_json =
      read_template_kwargs(body, read_think(body["think"]));
  return request;
}

AnswerRequest with_unread_keys(AnswerRequest request, const Body& body) {
  for (std::string& key : body.unread_keys()) request.unknown_fields.push_back(std::move(key));
  return request;
}

}  // namespace

std::optional<double> read_keep_alive(Body& body) {
  const Field field = body["keep_alive"];
  if (!field.is_string()) return field.maybe<float>();
  if (field.is_unset()) return std::nullopt;
  const std::optional<double> seconds = engine::parse_duration(field.as<std::string>());
  if (!seconds) field.reject_as_not(engine::kKeepAliveForms);
  return seconds;
}

AnswerRequest parse_chat_request(std::string_view text, Fetches* fetches) {
  Body body(text);
  AnswerRequest request = read_shared_fields(body, fetches);
  request.chat.tools = openai::read_tools(body["tools"]);
  request.chat.tool_choice = openai::read_tool_choice(body, request.chat.tools);
  if (!body["images"].is_unset()) reject("images", "In a chat, images belong in a message.");
  Conversation& conversation = request.chat.conversation;
  const Field messages = body["messages"];
  for (size_t index = 0; index < messages.size(); ++index) {
    const Message& message =
        conversation.messages.emplace_back(read_chat_message(messages[index], request.images));
    // A last turn of the assistant's is a prefill, which the answer continues.
    conversation.continue_final_message = message.role == "assistant" && message.tool_calls.empty();
  }
  return with_unread_keys(std::move(request), body);
}

AnswerRequest parse_generate_request(std::string_view text, Fetches* fetches) {
  Body body(text);
  AnswerRequest request = read_shared_fields(body, fetches);
  request.is_raw = body["raw"].maybe<bool>().value_or(false);
  if (!body["template"].is_unset()) {
    reject("template", "template is not supported. Write the prompt out, and set raw to true.");
  }
  request.suffix = body["suffix"].maybe<std::string>().value_or("");
  request.context = body["context"].maybe<std::vector<TokenId>>().value_or(std::vector<TokenId>());
  std::string system = body["system"].maybe<std::string>().value_or("");
  if (request.is_raw && (!system.empty() || !request.context.empty())) {
    reject("raw", "A raw prompt takes no system and no context. Write them into it.");
  }
  const Field images = body["images"];
  if (images.size() > 0 && !request.suffix.empty()) {
    reject("images", "images cannot be combined with suffix.");
  }
  Message question{"user"};
  openai::add_listed_images(images, request.images, question);
  question.content = body["prompt"].maybe<std::string>().value_or("");
  if (!question.content->empty() || !request.suffix.empty() || images.size() > 0) {
    std::vector<Message>& messages = request.chat.conversation.messages;
    if (!system.empty()) messages.push_back({"system", std::move(system)});
    messages.push_back(std::move(question));
  }
  return with_unread_keys(std::move(request), body);
}

}  // namespace plait::api::ollama
