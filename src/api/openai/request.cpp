#include "api/openai/request.h"

#include <algorithm>
#include <array>

#include "api/field.h"
#include "api/openai/conversation.h"
#include "api/openai/tools.h"
#include "api/settings.h"
#include "base/error.h"
#include "base/units.h"

namespace plait::api::openai {
namespace {

// Bounds what a small request can be multiplied into.
constexpr std::int64_t kMaxCopiedSettings = 1 << 20;

// These cannot change an answer. They are for bookkeeping, or are hints about speed and caching.
constexpr std::array kHarmlessFields = {"user",
                                        "metadata",
                                        "store",
                                        "service_tier",
                                        "safety_identifier",
                                        "prediction",
                                        "request_id",
                                        "prompt_cache_key",
                                        "prompt_cache_retention",
                                        "prompt_cache_options"};

struct UnsupportedField {
  const char* name;
  float neutral = 0;  // Besides zero, this value also asks for nothing.
};

// These are OpenAI's, vLLM's and llama.cpp's. An answer that ignored one would be silently wrong.
constexpr UnsupportedField kUnsupportedFields[] = {
    {"audio"},
    {"web_search_options"},
    {"moderation"},
    {"functions"},
    {"function_call"},
    {"use_beam_search"},
    {"bad_words"},
    {"allowed_token_ids"},
    {"truncate_prompt_tokens"},
    {"include_stop_str_in_output"},
    {"chat_template"},
    {"documents"},
    {"prompt_logprobs"},
    {"prompt_embeds"},
    {"images"},
    {"image_data"},
    {"multi_modal_data"},
    {"mm_processor_kwargs"},
    {"logits_processors"},
    {"mirostat"},
    {"dynatemp_range"},
    {"dry_multiplier"},
    {"xtc_probability"},
    {"lora"},
    {"typical_p", 1},
    {"repeat_penalty", 1},
    {"top_n_sigma", -1},
    {"n_predict", -1},
};

void reject_unsupported(Body& body) {
  for (const UnsupportedField& known : kUnsupportedFields) {
    const Field field = body[known.name];
    if (field.is_unset() || (known.neutral != 0 && field.as<float>() == known.neutral)) continue;
    reject(known.name, "{} is not supported. Leave it out.", known.name);
  }
  const Field modalities = body["modalities"];
  for (size_t index = 0; index < modalities.size(); ++index) {
    if (modalities[index].as<std::string>() != "text") {
      reject("modalities", "modalities other than \"text\" are not supported.");
    }
  }
}

Prompt read_prompt(const Field& field) {
  if (field.is_string()) return {.text = field.as<std::string>()};
  if (!field.is_token_list()) field.reject_as_not("a string or an array of token ids");
  return {.tokens = field.as<std::vector<TokenId>>()};
}

void check_batch_size(const CompletionRequest& request) {
  const auto prompts = static_cast<std::int64_t>(request.prompts.size());
  if (prompts == 1) return;
  const GenerationConfig& config = request.config;
  if (request.samples() > kMaxSamples) {
    const char* field = config.best_of ? "best_of" : "n";
    reject(field, "{} prompts with {} = {} are over the limit of {} samples in one request.",
           format_count(prompts), field, config.best_of.value_or(config.n),
           format_count(kMaxSamples));
  }
  size_t settings =
      config.logit_bias.size() + config.stop_token_ids.size() + config.cache_salt.size();
  for (const std::string& stop : config.stop) settings += stop.size() + 1;
  if (request.infill) settings += request.infill->suffix.size();
  if (config.constraint) settings += chat::constraint_bytes(*config.constraint);
  if (prompts * static_cast<std::int64_t>(settings) > kMaxCopiedSettings) {
    reject(
        "prompt",
        "logit_bias, stop, stop_token_ids, suffix, response_format and cache_salt are too large to "
        "apply to {} prompts at once. Send fewer prompts in each request.",
        format_count(prompts));
  }
}

void read_completion_fields(Body& body, CompletionRequest& request) {
  request.prompts = read_prompts(body["prompt"]);
  request.echo = body["echo"].maybe<bool>().value_or(false);
  request.add_special_tokens = body["add_special_tokens"].maybe<bool>().value_or(true);
  request.config.logprobs = body["logprobs"].maybe<int>();
  if (request.echo) request.config.prompt_logprobs = request.config.logprobs;
  if (const Field suffix = body["suffix"]; !suffix.is_unset()) {
    request.infill = Infill{.suffix = suffix.as<std::string>()};
    if (request.echo) reject("suffix", "suffix cannot be combined with echo.");
  }
  if (!body["continue_final_message"].is_unset()) {
    reject("continue_final_message",
           "continue_final_message is supported only by /v1/chat/completions.");
  }
  check_batch_size(request);
  if (body["tools"].size() > 0) reject("tools", "tools is supported only by /v1/chat/completions.");
  read_tool_choice(body, {});
}

void read_chat_fields(Body& body, CompletionRequest& request) {
  request.conversation = read_conversation(body, request.image_reader);
  const Field tools = body["tools"];
  request.tools = read_tools(tools);
  for (size_t index = 0; index < tools.size(); ++index) {
    if (is_custom(tools[index])) request.custom_tools.insert(request.tools[index].name);
  }
  request.tool_choice = read_tool_choice(body, request.tools);
  request.prompts.resize(1);
  const int alternatives = body["top_logprobs"].maybe<int>().value_or(0);
  if (body["logprobs"].maybe<bool>().value_or(false)) {
    request.config.logprobs = alternatives;
  } else if (alternatives != 0) {
    reject("top_logprobs", "top_logprobs needs logprobs to be true.");
  }
  if (const std::optional<int> limit = request.config.max_tokens;
      limit && *limit < 1 && *limit != -1) {
    reject(request.max_tokens_field, "{} must be at least 1, or -1 for no limit, not {}.",
           request.max_tokens_field, *request.config.max_tokens);
  }
  for (const char* name : {"echo", "suffix"}) {
    if (!body[name].is_unset()) reject(name, "{} is supported only by /v1/completions.", name);
  }
}

}  // namespace

ChatRequest take_chat_request(CompletionRequest& request) {
  return {std::move(request.conversation), std::move(request.tools), std::move(request.tool_choice),
          request.config};
}

std::vector<Prompt> read_prompts(const Field& field) {
  if (!field.is_array() || field.is_token_list() || field.size() == 0) return {read_prompt(field)};
  if (field.size() > kMaxPrompts) {
    reject(field.path(), "{0} lists {1} {0}s, and the limit is {2}. Send them in several requests.",
           field.path(), format_count(static_cast<std::int64_t>(field.size())),
           format_count(kMaxPrompts));
  }
  std::vector<Prompt> prompts(field.size());
  for (size_t index = 0; index < prompts.size(); ++index)
    prompts[index] = read_prompt(field[index]);
  return prompts;
}

CompletionRequest parse_request(Endpoint endpoint, std::string_view text, Fetches* fetches) {
  Body body(text);
  reject_unsupported(body);
  for (const char* name : kHarmlessFields) body[name];

  CompletionRequest request{.endpoint = endpoint,
                            .model = read_model_name(body),
                            .config = read_config(body),
                            .image_reader = ImageReader(fetches)};
  if (const Field limit = body["max_completion_tokens"]) {
    request.config.max_tokens = limit.as<int>();
    request.max_tokens_field = limit.path();
  }
  request.stream = body["stream"].maybe<bool>().value_or(false);
  request.include_usage = body["stream_options"]["include_usage"].maybe<bool>().value_or(false);
  if (const auto best_of = request.config.best_of; request.stream && best_of > request.config.n) {
    reject("best_of",
           "best_of above n cannot stream, because the best are known only at the end. "
           "Set stream to false, or leave best_of out.");
  }

  if (endpoint == Endpoint::chat) {
    read_chat_fields(body, request);
  } else {
    read_completion_fields(body, request);
  }
  request.unknown_fields = body.unread_keys();
  return request;
}

RequestError with_wire_names(const RequestError& error, const CompletionRequest& request,
                             size_t prompt) {
  const bool is_chat = request.endpoint == Endpoint::chat;
  std::string field = error.field();
  std::string message = error.what();
  const auto rename = [&](const std::string& from, const std::string& to) {
    for (size_t at = message.find(from); at != std::string::npos;
         at = message.find(from, at + to.size())) {
      message.replace(at, from.size(), to);
    }
    if (field == from) field = to;
  };
  rename("max_tokens", request.max_tokens_field);
  if (field == "prompt_logprobs") rename("prompt_logprobs", "logprobs");
  if (is_chat && field == "logprobs") rename("logprobs", "top_logprobs");
  if (field == "prompt" || field == "tokens") field = is_chat ? "messages" : "prompt";
  if (field == "prompt" && request.prompts.size() > 1) field += fmt::format("[{}]", prompt);
  if (message.find(field) == std::string::npos) message = fmt::format("{}: {}", field, message);
  return {field, message, error.code()};
}

}  // namespace plait::api::openai
