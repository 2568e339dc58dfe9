#include "api/openai/embeddings.h"

#include <bit>
#include <span>

#include "api/field.h"
#include "api/openai/request.h"
#include "base/base64.h"
#include "base/error.h"
#include "engine/core.h"

namespace plait::api::openai {
namespace {

// A vector that ignored one would be wrong without a sign.
void reject_other_servers_fields(Body& body) {
  if (!body["messages"].is_unset()) reject("messages", "messages is not supported. Leave it out.");
  for (const char* name : {"normalize", "add_special_tokens"}) {
    if (body[name]) reject(name, "{} is the model's own choice. Leave it out.", name);
  }
}

// Reads the fields of vLLM and of Text Embeddings Inference.
std::optional<Truncation> read_truncation(Body& body, bool by_default) {
  Truncation truncation;
  for (const char* name : {"truncation_side", "truncation_direction"}) {
    const std::string side = body[name].maybe<std::string>().value_or("right");
    if (side == "left" || side == "Left") {
      truncation.keeps_end = true;
    } else if (side != "right" && side != "Right") {
      body[name].reject_as_not(R"("left" or "right")");
    }
  }
  const bool is_asked = body["truncate"].maybe<bool>().value_or(by_default);
  const Field limit = body["truncate_prompt_tokens"];
  if (limit.is_unset()) return is_asked ? std::optional(truncation) : std::nullopt;
  if (limit.as<int>() < -1) limit.reject_as_not("a number of tokens, or -1 for all that fit");
  if (limit.as<int>() > 0) truncation.max_tokens = limit.as<int>();
  return truncation;
}

bool asks_for_base64(const Field& field) {
  const std::string format = field.maybe<std::string>().value_or("float");
  if (format != "float" && format != "base64") field.reject_as_not(R"("float" or "base64")");
  return format == "base64";
}

std::string base64_of(std::span<const float> values) {
  static_assert(std::endian::native == std::endian::little);
  return to_base64(std::as_bytes(values));
}

}  // namespace

EmbeddingsRequest parse_embeddings_request(Body& body, const Engine& engine) {
  reject_other_servers_fields(body);
  body["user"];
  EmbeddingsRequest request{.dimensions = body["dimensions"].maybe<int>(),
                            .as_base64 = asks_for_base64(body["encoding_format"])};
  std::vector<Prompt> inputs = read_prompts(body["input"]);
  const engine::Embedder& embedder = engine::Core::of(engine).embedder();
  const engine::EmbeddingText text =
      engine::Core::of(engine).embedding_text(body["prompt_name"].maybe<std::string>());
  const auto truncation = read_truncation(body, engine::Core::of(engine).auto_truncates());
  for (Prompt& input : inputs) {
    try {
      if (truncation && input.tokens.empty()) {
        input.tokens = text.truncated(input.text, *truncation);
      } else if (truncation) {
        text.truncate(input.tokens, *truncation);
      } else if (input.tokens.empty()) {
        input.tokens = text.tokenize(input.text, engine.memory_plan().max_embedding_input);
      }
      // Checking each as it comes spares the work on those after a bad one.
      embedder.check({.input = input.tokens});
    } catch (const RequestError& error) {
      throw with_input_index(error, request.inputs.size(), inputs.size());
    }
    request.inputs.push_back(std::move(input.tokens));
  }
  request.unknown_fields = body.unread_keys();
  return request;
}

EmbeddingsReply::EmbeddingsReply(const EmbeddingsRequest& request, std::string_view model)
    : as_base64_(request.as_base64) {
  json_.begin_object();
  json_.member("object", "list");
  json_.member("model", model);
  json_.key("data").begin_array();
}

void EmbeddingsReply::add(const RequestOutput& output) {
  json_.object([&] {
    json_.member("object", "embedding");
    json_.member("index", added_++);
    json_.key("embedding");
    as_base64_ ? json_.value(base64_of(output.embedding)) : json_.array_of(output.embedding);
  });
}

std::string EmbeddingsReply::take_body(const Usage& usage) {
  json_.end_array();
  json_.key("usage").object([&] {
    json_.member("prompt_tokens", usage.prompt_tokens);
    json_.member("total_tokens", usage.prompt_tokens);
  });
  json_.end_object();
  return std::move(body_);
}

}  // namespace plait::api::openai
