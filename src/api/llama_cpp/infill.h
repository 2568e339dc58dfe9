// llama.cpp's /infill, which editors use to complete code. See prepare_task().
#pragma once
#include <memory>
#include <string_view>

#include "api/task.h"

namespace plait::api::llama_cpp {

std::unique_ptr<Task> prepare_infill(std::string_view body, const RequestContext& context);

}  // namespace plait::api::llama_cpp
