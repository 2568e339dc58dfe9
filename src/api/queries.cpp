#include "api/queries.h"

#include "api/openai/conversation.h"
#include "base/error.h"
#include "base/json_writer.h"
#include "base/memory_ledger.h"

namespace plait::api {
namespace {

std::vector<TokenId> tokens_of(Body& body, const Engine& engine) {
  if (!body["messages"]) {
    return engine.tokenize(body["prompt"].as<std::string>(),
                           body["add_special_tokens"].maybe<bool>().value_or(true));
  }
  if (body["prompt"]) reject("prompt", "Give either prompt or messages, not both.");
  return engine.chat_prompt(openai::read_conversation(body));
}

}  // namespace

std::string model_json(const ServedModel& model) {
  return json_object([&](JsonWriter& json) {
    json.member("id", model.name);
    json.member("object", "model");
    json.member("created", model.created);
    json.member("owned_by", "plait");
    json.member("max_model_len", model.max_tokens);
  });
}

std::string model_list_json(const ServedModels& models) {
  return json_object([&](JsonWriter& json) {
    json.member("object", "list");
    json.key("data").array([&] {
      for (const ServedModel& model : models.all()) json.raw(model_json(model));
    });
  });
}

std::string answer_tokenize(std::string_view text, const Engine& engine) {
  Body body(text);
  const bool with_strings = body["return_token_strs"].maybe<bool>().value_or(false);
  const std::vector<TokenId> tokens = tokens_of(body, engine);
  // The reply is in memory twice while it grows. Control characters take six bytes each.
  WorkingMemory::take(
      2 * (tokens.size() * 8 + (with_strings ? tokens.size() * 3 + text.size() * 6 : 0)));
  return json_object([&](JsonWriter& json) {
    json.member("count", tokens.size());
    json.member("max_model_len", engine.memory_plan().max_single_sequence_length);
    json.key("tokens").array_of(tokens);
    if (!with_strings) return;
    json.key("token_strs").array([&] {
      for (const TokenId token : tokens) json.value(engine.token_bytes(token));
    });
  });
}

std::string answer_detokenize(std::string_view text, const Engine& engine) {
  Body body(text);
  const std::string prompt = engine.detokenize(body["tokens"].as<std::vector<TokenId>>());
  return json_object([&](JsonWriter& json) { json.member("prompt", prompt); });
}

}  // namespace plait::api
