// /v1/rerank, as the clients of Cohere and Jina send it. See prepare_task().
#pragma once
#include <memory>
#include <string_view>

#include "api/task.h"

namespace plait::api::cohere {

std::unique_ptr<Task> prepare_rerank(std::string_view body, const RequestContext& context);

}  // namespace plait::api::cohere
