#include "server/server.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <future>
#include <optional>

#include "base/file_size_limit.h"
#include "base/heap.h"
#include "base/log.h"
#include "base/process.h"
#include "engine/plan/request_memory.h"
#include "engine/runtime/model_options.h"
#include "server/gate.h"

namespace plait::server {
namespace {

// This lets the errors of open requests reach their clients before the process ends.
constexpr std::chrono::seconds kTimeAfterFailure(1);

// The names by which a network reaches a server are not known, so off loopback they are checked
// only if the user lists them.
AccessRules rules_for(const ServerConfig& config, const http::Server& server) {
  AccessRules rules = config.access;
  if (!server.is_loopback() && rules.hosts.empty()) rules.hosts = {"*"};
  rules.hosts.push_back(config.host);
  return rules;
}

std::string served_names(const engine::Runtime& runtime, const RuntimeConfig& config) {
  std::vector<std::string> names;
  for (const engine::ModelStatus& model : runtime.statuses()) names.push_back(model.name);
  if (engine::has_one_model(config)) return names.front();
  if (config.on_demand || config.allow_pull) names.emplace_back("any model on demand");
  return fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace

void serve(const ServerConfig& config, const RuntimeConfig& models) {
  check_access_rules(config.access);
  config.media.check();
  raise_open_file_limit();
  survive_file_size_limit();
  const auto ledger = std::make_shared<MemoryLedger>(engine::kMinRequestBytes);
  std::optional<engine::Runtime> runtime;  // What is posted to the server may hold its leases.
  http::Server server(config.host, config.port, ledger);
  if (config.access.api_keys.empty() && !server.is_loopback()) {
    log::warning("Anyone who can reach {} can use it. --api-key would ask for a key.",
                 server.url());
  }
  Gate gate(rules_for(config, server));
  std::optional<Routes> routes;
  const auto stop_if_failed = [&] {
    std::string failure = runtime->failure();
    if (failure.empty() || !gate.is_open()) return;
    gate.close(std::move(failure));
    server.stop_after(kTimeAfterFailure);
  };
  std::future<void> serving = std::async(std::launch::async, [&] { server.run(gate); });
  // What one model's load leaves in the heaps would stay resident beside the next model.
  if (!engine::has_one_model(models)) release_large_blocks_when_freed();
  try {
    routes.emplace(runtime.emplace(models, ledger), config, server, stop_if_failed);
  } catch (...) {
    server.stop();
    throw;
  }
  release_large_blocks_when_freed();
  server.post([&] {
    server.stop_on_signals();
    const auto sees = [](const engine::ModelStatus& model) { return model.facts.takes_images; };
    if (runtime->is_on_demand() || std::ranges::any_of(runtime->statuses(), sees)) {
      server.let_large_bodies_wait();
    }
    gate.open(*routes);
    log::info("Serving {0} at {1}/v1, and a chat page at {1}/", served_names(*runtime, models),
              server.url());
  });
  serving.get();
  if (const std::string failure = runtime->failure(); !failure.empty())
    throw EngineFailure(failure);
}

}  // namespace plait::server
