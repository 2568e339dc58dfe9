#include "openai/embeddings.h"

#include <openssl/evp.h>

#include <bit>
#include <span>

#include "base/error.h"
#include "base/types.h"
#include "openai/field.h"
#include "openai/json_text.h"
#include "openai/request.h"

namespace plait::openai {
namespace {

// A vector that ignored one would be wrong without a sign.
void reject_other_servers_fields(Body& body) {
  for (const char* name : {"truncate_prompt_tokens", "truncate", "messages", "prompt_name"}) {
    if (!body[name].is_inert()) reject(name, "{} is not supported. Leave it out.", name);
  }
  for (const char* name : {"normalize", "add_special_tokens"}) {
    if (body[name]) reject(name, "{} is the model's own choice. Leave it out.", name);
  }
}

bool asks_for_base64(const Field& field) {
  const std::string format = field.maybe<std::string>().value_or("float");
  if (format != "float" && format != "base64") field.reject_as_not(R"("float" or "base64")");
  return format == "base64";
}

void append_base64(std::string& out, std::span<const float> values) {
  static_assert(std::endian::native == std::endian::little);
  const size_t start = out.size();
  out.resize(start + ceil_div(values.size_bytes(), 3) * 4 + 1);
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(&out[start]),
                  reinterpret_cast<const unsigned char*>(values.data()),
                  static_cast<int>(values.size_bytes()));
  out.pop_back();  // The zero that ends a C string.
}

}  // namespace

EmbeddingsRequest parse_embeddings_request(std::string_view text, const Engine& engine) {
  Body body(text);
  reject_other_servers_fields(body);
  body["model"].maybe<std::string>();  // The one embedding model answers to any name.
  body["user"];
  EmbeddingsRequest request{.dimensions = body["dimensions"].maybe<int>(),
                            .as_base64 = asks_for_base64(body["encoding_format"])};
  std::vector<Prompt> inputs = read_prompts(body["input"]);
  for (Prompt& input : inputs) {
    try {
      if (input.tokens.empty()) input.tokens = engine.embedding_input(input.text);
    } catch (const RequestError& error) {
      throw naming_input(error, request.inputs.size(), inputs.size());
    }
    request.inputs.push_back(std::move(input.tokens));
  }
  request.unknown_fields = body.unread_keys();
  return request;
}

RequestError naming_input(const RequestError& error, size_t index, size_t count) {
  if (error.field() != "input" || count == 1) return error;
  const std::string field = fmt::format("input[{}]", index);
  return {field, fmt::format("{}: {}", field, error.what())};
}

EmbeddingsReply::EmbeddingsReply(const EmbeddingsRequest& request, std::string_view model)
    : inputs_(request.inputs.size()),
      as_base64_(request.as_base64),
      json_(R"({"object":"list","model":)") {
  append_string(json_, model);
  json_ += R"(,"data":[)";
}

void EmbeddingsReply::add(const RequestOutput& output) {
  next_item(json_) += fmt::format(R"({{"object":"embedding","index":{},"embedding":)", added_++);
  if (as_base64_) {
    append_base64(json_ += '"', output.embedding);
    json_ += "\"}";
  } else {
    json_ += '[';
    for (const float value : output.embedding) append_number(next_item(json_), value);
    json_ += "]}";
  }
  prompt_tokens_ += output.usage.prompt_tokens;
}

std::string EmbeddingsReply::take_json() {
  json_ += fmt::format(R"(],"usage":{{"prompt_tokens":{0},"total_tokens":{0}}}}})", prompt_tokens_);
  return std::move(json_);
}

}  // namespace plait::openai
