// The tasks of OpenAI's chat completions, completions and embeddings. See prepare_task().
#pragma once
#include <memory>
#include <string_view>

#include "api/task.h"

namespace plait::api::openai {

std::unique_ptr<Task> prepare_chat_completion(std::string_view body, const RequestContext& context);
std::unique_ptr<Task> prepare_completion(std::string_view body, const RequestContext& context);
std::unique_ptr<Task> prepare_embeddings(std::string_view body, const RequestContext& context);

}  // namespace plait::api::openai
