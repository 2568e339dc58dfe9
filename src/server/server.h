// Serves a model over OpenAI's HTTP API.
#pragma once
#include <functional>
#include <string>

#include "plait/engine.h"
#include "server/access.h"

namespace plait::server {

struct ServerConfig {
  std::string host = "127.0.0.1";
  int port = 8000;         // 0 takes any free port.
  std::string model_name;  // Replies call the model this. Requests may call it anything.
  bool metrics = true;
  int max_queue_length = 32'768;  // It counts samples, whether they run or wait.
  AccessRules access;
};

// Listens first, so that a busy port is reported at once, and answers 503 while `load` runs. Then
// serves until SIGINT or SIGTERM. Throws whatever `load` does, and an Error if the engine fails.
void serve(const ServerConfig& config, const std::function<Engine()>& load);

}  // namespace plait::server
