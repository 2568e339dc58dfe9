// Anthropic's Messages API. See prepare_task() and api/queries.h for the contracts.
#pragma once
#include <memory>
#include <string>
#include <string_view>

#include "api/queries.h"

namespace plait::api::anthropic {

std::unique_ptr<Task> prepare_message(std::string_view body, const RequestContext& context);
std::string answer_count_tokens(std::string_view body, const RequestContext& context);

std::string model_json(const engine::ModelStatus& model);
std::string model_list_json(const ModelList& models);

}  // namespace plait::api::anthropic
