// The requests that are answered without running the model. Each gives a JSON body.
#pragma once
#include <ctime>
#include <span>
#include <string>
#include <string_view>

#include "plait/engine.h"

namespace plait::openai {

std::string model_json(std::string_view name, std::time_t created, int max_tokens);
// Each of `models` is a result of model_json().
std::string model_list_json(std::span<const std::string_view> models);

// These follow vLLM's shapes. They take time in proportion to the body, and throw RequestError.
std::string answer_tokenize(std::string_view body, const Engine& engine);
std::string answer_detokenize(std::string_view body, const Engine& engine);

}  // namespace plait::openai
