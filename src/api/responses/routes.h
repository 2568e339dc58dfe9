// OpenAI's Responses API. See prepare_task() and api/queries.h for the contracts.
#pragma once
#include <memory>
#include <string>
#include <string_view>

#include "api/task.h"

namespace plait::api::responses {

std::unique_ptr<Task> prepare_response(std::string_view body, const RequestContext& context);
std::string answer_input_tokens(std::string_view body, const RequestContext& context);
std::string deleted_json(std::string_view id);

}  // namespace plait::api::responses
