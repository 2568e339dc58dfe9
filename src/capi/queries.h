// The queries of plait_engine_query(), which need no step of the model.
#pragma once
#include <string>
#include <string_view>

#include "api/media/rules.h"
#include "engine/runtime/runtime.h"

namespace plait::capi {

std::string answer_query(engine::Runtime& runtime, const api::MediaRules& media,
                         std::string_view path, std::string_view body);

}  // namespace plait::capi
