// Serves models over OpenAI's HTTP API.
#pragma once
#include <string>

#include "api/media/rules.h"
#include "plait/runtime.h"
#include "server/access.h"

namespace plait::server {

struct ServerConfig {
  std::string host = "127.0.0.1";
  int port = 8000;  // 0 takes any free port.
  bool metrics = true;
  int max_queue_length = 32'768;  // It counts samples, whether they run or wait.
  AccessRules access;
  api::MediaRules media;
};

// Listens first, so that a busy port is reported at once, and answers 503 while the models load.
// Then serves until SIGINT or SIGTERM. Throws if none loads, and an Error if the engine fails.
void serve(const ServerConfig& config, const RuntimeConfig& models);

}  // namespace plait::server
