#include "engine/request_defaults.h"

#include "base/error.h"
#include "base/json.h"
#include "engine/loop/request_checks.h"
#include "engine/options.h"

namespace plait::engine {
namespace {

// Gives null if the text is not a JSON object.
Json kwargs_in(const std::string& text) {
  try {
    Json kwargs = text.empty() ? Json::object() : parse_json(text, "it");
    return kwargs.is_object() ? kwargs : Json();
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

void check_request_defaults(const RequestDefaults& defaults) {
  try {
    check_ranges({.max_tokens = defaults.max_tokens,
                  .temperature = defaults.temperature,
                  .top_p = defaults.top_p,
                  .top_k = defaults.top_k,
                  .min_p = defaults.min_p,
                  .repetition_penalty = defaults.repetition_penalty,
                  .presence_penalty = defaults.presence_penalty.value_or(0),
                  .frequency_penalty = defaults.frequency_penalty.value_or(0),
                  .thinking_token_budget = defaults.thinking_token_budget});
  } catch (const RequestError& error) {
    fail<UsageError>("{}: {}", flag_of(error.field()), error.what());
  }
  const Json kwargs = kwargs_in(defaults.template_kwargs_json);
  if (!kwargs.is_object()) {
    fail<UsageError>(R"(--chat-template-kwargs takes a JSON object, such as {{"a": 1}}, not {}.)",
                     defaults.template_kwargs_json);
  }
  for (const char* name : {"messages", "tools", "add_generation_prompt"}) {
    if (kwargs.contains(name)) fail<UsageError>("--chat-template-kwargs cannot set '{}'.", name);
  }
}

std::string describe_request_defaults(const RequestDefaults& defaults) {
  std::string text = defaults.template_kwargs_json;
  const auto add = [&](const char* name, const auto& value) {
    if (value) text += fmt::format(";{}={}", name, *value);
  };
  add("temperature", defaults.temperature);
  add("top_p", defaults.top_p);
  add("top_k", defaults.top_k);
  add("min_p", defaults.min_p);
  add("repetition_penalty", defaults.repetition_penalty);
  add("presence_penalty", defaults.presence_penalty);
  add("frequency_penalty", defaults.frequency_penalty);
  add("max_tokens", defaults.max_tokens);
  add("thinking_token_budget", defaults.thinking_token_budget);
  add("enable_thinking", defaults.enable_thinking);
  return text;
}

std::string with_default_kwargs(const std::string& given, const std::string& defaults) {
  if (defaults.empty()) return given;
  Json kwargs = kwargs_in(given);
  if (!kwargs.is_object()) return given;
  Json merged = kwargs_in(defaults);
  merged.update(kwargs);
  return dump_json(merged);
}

}  // namespace plait::engine
