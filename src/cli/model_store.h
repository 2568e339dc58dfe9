// The commands for the models on this machine: pull, list and rm.
#pragma once
#include <string>

#include "plait/config.h"

namespace plait::cli {

struct RemoveOptions {
  bool is_confirmed = false;
  bool only_converted = false;
};

void pull(const EngineConfig& config);
void list_models(bool as_json);
void remove_model(const std::string& model, const RemoveOptions& options);

}  // namespace plait::cli
