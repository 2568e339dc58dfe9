#include "api/queries.h"

#include <fmt/chrono.h>

#include "api/openai/conversation.h"
#include "api/settings.h"
#include "base/error.h"
#include "base/json_writer.h"
#include "base/memory_ledger.h"
#include "engine/core.h"

namespace plait::api {
namespace {

std::vector<TokenId> tokens_of(Body& body, const ServedModel& model, Fetches* fetches) {
  const engine::TextProcessor& processor = model.processor();
  if (!body["messages"]) {
    return processor.encode(body["prompt"].as<std::string>(),
                            body["add_special_tokens"].maybe<bool>().value_or(true), "prompt");
  }
  if (body["prompt"]) reject("prompt", "Give either prompt or messages, not both.");
  ImageReader images(fetches);
  const Conversation conversation = openai::read_conversation(body, images);
  images.finish(model.engine);
  return processor.chat_prompt(conversation);
}

}  // namespace

std::string rfc3339(std::time_t time) {
  return fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", fmt::gmtime(time));
}

void write_max_tokens(JsonWriter& json, const engine::ModelStatus& model) {
  model.facts.max_tokens > 0 ? json.value(model.facts.max_tokens) : json.value(nullptr);
}

std::string model_json(const engine::ModelStatus& model) {
  return json_object([&](JsonWriter& json) {
    json.member("id", model.name);
    json.member("object", "model");
    json.member("created", model.created);
    json.member("owned_by", "plait");
    json.member("generates_text", model.facts.generates);
    json.member("takes_images", model.facts.takes_images);
    if (!model.parent.empty()) json.member("parent", model.parent);
    write_max_tokens(json.key("max_model_len"), model);
  });
}

std::string model_list_json(const ModelList& models) {
  return json_object([&](JsonWriter& json) {
    json.member("object", "list");
    json.key("data").array([&] {
      for (const engine::ModelStatus& model : models) json.raw(model_json(model));
    });
  });
}

std::string answer_tokenize(std::string_view text, const RequestContext& context) {
  Body body(text);
  const ServedModel& model = context.models.of_any_kind(read_model_name(body));
  const engine::TextProcessor& processor = model.processor();
  const bool with_strings = body["return_token_strs"].maybe<bool>().value_or(false);
  const std::vector<TokenId> tokens = tokens_of(body, model, context.fetches);
  // The reply is in memory twice while it grows. Control characters take six bytes each.
  size_t reply_bytes = tokens.size() * 8;
  for (size_t at = 0; with_strings && at < tokens.size(); ++at) {
    reply_bytes += 3 + 6 * processor.tokenizer().token_bytes(tokens[at]).size();
  }
  WorkingMemory::take(2 * reply_bytes);
  return json_object([&](JsonWriter& json) {
    json.member("count", tokens.size());
    json.member("max_model_len", model.max_tokens);
    json.key("tokens").array_of(tokens);
    if (!with_strings) return;
    json.key("token_strs").array([&] {
      for (const TokenId token : tokens) json.value(processor.tokenizer().token_bytes(token));
    });
  });
}

std::string answer_detokenize(std::string_view text, const RequestContext& context) {
  Body body(text);
  const ServedModel& model = context.models.of_any_kind(read_model_name(body));
  const engine::TextProcessor& processor = model.processor();
  const auto tokens = body["tokens"].as<std::vector<TokenId>>();
  const std::string prompt = processor.decode(tokens, /*skip_special_tokens=*/false);
  return json_object([&](JsonWriter& json) { json.member("prompt", prompt); });
}

}  // namespace plait::api
