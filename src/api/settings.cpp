#include "api/settings.h"

#include <charconv>
#include <cstdint>
#include <map>

#include "api/response_format.h"
#include "base/error.h"
#include "base/json.h"

namespace plait::api {
namespace {

std::map<TokenId, float> read_logit_bias(const Field& field) {
  std::map<TokenId, float> biases;
  for (const auto& [key, bias] : field.members()) {
    TokenId token = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), token);
    if (error != std::errc() || end != key.data() + key.size()) {
      reject("logit_bias", "The keys of logit_bias must be token ids, not {}.", excerpt(key));
    }
    biases[token] = bias.as<float>();
  }
  return biases;
}

}  // namespace

std::vector<std::string> read_stop(const Field& field) {
  if (field && !field.is_string() && !field.is_array()) {
    field.reject_as_not("a string or an array of strings");
  }
  if (field.is_unset()) return {};
  if (field.is_string()) return {field.as<std::string>()};
  std::vector<std::string> stops(field.size());
  for (size_t index = 0; index < stops.size(); ++index)
    stops[index] = field[index].as<std::string>();
  return stops;
}

GenerationConfig read_config(Body& body) {
  const auto budget = body["thinking_token_budget"].maybe<int>();
  const auto budget_as_llama_cpp_has_it = body["thinking_budget_tokens"].maybe<int>();
  const bool debug_ignores_eos = body["debug_config"]["ignore_eos"].maybe<bool>().value_or(false);
  return {
      .n = body["n"].maybe<int>().value_or(1),
      .best_of = body["best_of"].maybe<int>(),
      .max_tokens = body["max_tokens"].maybe<int>(),
      .temperature = body["temperature"].maybe<float>(),
      .top_p = body["top_p"].maybe<float>(),
      .top_k = body["top_k"].maybe<int>(),
      .min_p = body["min_p"].maybe<float>(),
      .repetition_penalty = body["repetition_penalty"].maybe<float>(),
      .presence_penalty = body["presence_penalty"].maybe<float>().value_or(0),
      .frequency_penalty = body["frequency_penalty"].maybe<float>().value_or(0),
      .logit_bias = read_logit_bias(body["logit_bias"]),
      .seed = body["seed"].maybe<std::uint64_t>(),
      .stop = read_stop(body["stop"]),
      .stop_token_ids =
          body["stop_token_ids"].maybe<std::vector<TokenId>>().value_or(std::vector<TokenId>()),
      .ignore_eos = body["ignore_eos"].maybe<bool>().value_or(false) || debug_ignores_eos,
      .constraint = read_constraint(body),
      .cache_salt = body["cache_salt"].maybe<std::string>().value_or(""),
      .presence_penalty_is_set = body["presence_penalty"].maybe<float>().has_value(),
      .frequency_penalty_is_set = body["frequency_penalty"].maybe<float>().has_value(),
      .min_tokens = body["min_tokens"].maybe<int>(),
      .thinking_token_budget = budget ? budget : budget_as_llama_cpp_has_it,
  };
}

GenerationConfig read_single_config(Body& body) {
  GenerationConfig config = read_config(body);
  if (config.n != 1 || config.best_of.value_or(1) != 1) {
    reject(config.n != 1 ? "n" : "best_of",
           "This route gives one answer. For n and best_of, use /v1/chat/completions.");
  }
  return config;
}

std::optional<int> read_top_logprobs(Body& body, bool wants_logprobs) {
  const int alternatives = body["top_logprobs"].maybe<int>().value_or(0);
  return wants_logprobs || alternatives != 0 ? std::optional(alternatives) : std::nullopt;
}

std::string read_model_name(Body& body) { return body["model"].maybe<std::string>().value_or(""); }

std::string read_template_kwargs(Body& body, const TemplateHints& hints) {
  const Field kwargs = body["chat_template_kwargs"];
  if (kwargs && !kwargs.is_object()) kwargs.reject_as_not("an object");
  if (!hints.effort && !hints.verbosity && !hints.thinks) return kwargs.json();
  Json merged = kwargs ? parse_json(kwargs.json(), kwargs.path()) : Json::object();
  if (hints.effort) merged.emplace("reasoning_effort", *hints.effort);
  if (hints.effort == "none") merged.emplace("enable_thinking", false);
  if (hints.thinks) merged.emplace("enable_thinking", *hints.thinks);
  if (hints.verbosity) merged.emplace("verbosity", *hints.verbosity);
  return dump_json(merged);
}

}  // namespace plait::api
