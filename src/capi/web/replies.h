// The JSON that the module's exports give. js/core/core.d.ts describes it.
#pragma once
#include <exception>
#include <map>
#include <string>

#include "api/pump.h"
#include "engine/device/device.h"
#include "formats/hub/model_name.h"

namespace plait::capi {

std::string error_json(const std::exception_ptr& error);
std::string plan_json(const MemoryPlan& plan, const engine::Device& device);
std::string step_json(const std::map<api::Pump::AnswerId, api::Pump::News>& all_news, bool has_work,
                      bool engine_has_failed = false);
std::string name_json(const formats::hub::ModelName& name);

}  // namespace plait::capi
