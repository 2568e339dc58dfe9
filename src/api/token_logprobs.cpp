#include "api/token_logprobs.h"

#include <string_view>

namespace plait::api {
namespace {

void write_token(JsonWriter& json, std::string_view bytes, float logprob) {
  json.member("token", bytes);
  json.member("logprob", logprob);
  json.key("bytes").array([&] {
    for (const char byte : bytes) json.value(static_cast<unsigned char>(byte));
  });
}

}  // namespace

void write_token_logprobs(JsonWriter& json, const Logprobs& logprobs, const TokenBytes& bytes) {
  json.object([&] {
    write_token(json, bytes(logprobs.chosen.token), logprobs.chosen.logprob);
    json.key("top_logprobs").array([&] {
      for (const TokenLogprob& other : logprobs.top) {
        json.object([&] { write_token(json, bytes(other.token), other.logprob); });
      }
    });
  });
}

void write_logprobs_list(JsonWriter& json, std::span<const Logprobs> list,
                         const TokenBytes& bytes) {
  json.array([&] {
    for (const Logprobs& logprobs : list) write_token_logprobs(json, logprobs, bytes);
  });
}

}  // namespace plait::api
