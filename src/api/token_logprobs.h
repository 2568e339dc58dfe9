// A token's logprobs, in the shape that chat completions, Responses and Ollama share.
#pragma once
#include <functional>
#include <span>
#include <string>

#include "base/json_writer.h"
#include "plait/request.h"

namespace plait::api {

using TokenBytes = std::function<std::string(TokenId)>;

void write_token_logprobs(JsonWriter& json, const Logprobs& logprobs, const TokenBytes& bytes);
void write_logprobs_list(JsonWriter& json, std::span<const Logprobs> list, const TokenBytes& bytes);

}  // namespace plait::api
