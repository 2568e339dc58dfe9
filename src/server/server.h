// Serves a model over OpenAI's HTTP API.
#pragma once
#include <functional>
#include <string>

#include "plait/engine.h"

namespace plait::server {

struct ServerConfig {
  std::string host = "127.0.0.1";
  int port = 8000;         // 0: any free one.
  std::string model_name;  // What replies call the model. Requests may call it anything.
  bool metrics = true;
};

// Listens first, so that a busy port is reported at once, and answers 503 while `load` runs. Then
// serves until SIGINT or SIGTERM. Throws Error, and whatever `load` does.
void serve(const ServerConfig& config, const std::function<Engine()>& load);

}  // namespace plait::server
