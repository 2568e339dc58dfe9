// The requests that are answered without running the model. Each gives a JSON body.
#pragma once
#include <ctime>
#include <string>
#include <string_view>
#include <vector>

#include "api/task.h"
#include "base/json_writer.h"

namespace plait::api {

std::string rfc3339(std::time_t time);  // Such as "2025-01-31T12:00:00Z".

using ModelList = std::vector<engine::ModelStatus>;

// Writes null for a model that has not been planned yet.
void write_max_tokens(JsonWriter& json, const engine::ModelStatus& model);
std::string model_json(const engine::ModelStatus& model);
std::string model_list_json(const ModelList& models);

// These follow vLLM's shapes. They take time in proportion to the body, and throw RequestError.
std::string answer_tokenize(std::string_view body, const RequestContext& context);
std::string answer_detokenize(std::string_view body, const RequestContext& context);

}  // namespace plait::api
