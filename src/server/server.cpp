#include "server/server.h"

#include <future>
#include <optional>

#include "base/log.h"
#include "base/process.h"
#include "server/routes.h"

namespace plait::server {
namespace {

class Gate final : public http::Handler {
 public:
  void open(Routes& routes) { routes_ = &routes; }

  void handle(http::Request request, std::shared_ptr<http::Exchange> exchange) override {
    if (routes_) return routes_->handle(std::move(request), std::move(exchange));
    exchange->reply(error_response(503, "The model is still loading. Wait for /health to be 200."));
  }

  http::Response refusal(int status, std::string_view message) override {
    log::info("Refused a request with {}. {}", status, message);
    return error_response(status, message);
  }

 private:
  Routes* routes_ = nullptr;
};

}  // namespace

void serve(const ServerConfig& config, const std::function<Engine()>& load) {
  raise_open_file_limit();
  http::Server server(config.host, config.port);
  Gate gate;
  std::optional<Engine> engine;
  std::optional<Routes> routes;
  std::future<void> serving = std::async(std::launch::async, [&] { server.run(gate); });
  try {
    routes.emplace(engine.emplace(load()), config, server);
  } catch (...) {
    server.stop();
    throw;
  }
  server.post([&] {
    server.stop_on_signals();
    gate.open(*routes);
    log::info("Serving {} at {}/v1", config.model_name, server.url());
  });
  serving.get();
}

}  // namespace plait::server
