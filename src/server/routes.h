// The API of a loaded model: the table of routes, and what each of them does.
#pragma once
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "api/dispatcher.h"
#include "api/responses/store.h"
#include "api/routes.h"
#include "server/call.h"
#include "server/metrics.h"
#include "server/preparer.h"
#include "server/route_table.h"
#include "server/server.h"

namespace plait::server {

class Routes {
 public:
  // The engine and the server must outlive the routes, and the server must have stopped by then.
  // `after_step` runs on the serving thread, once a step's outputs are on their way.
  Routes(Engine& engine, const ServerConfig& config, http::Server& server,
         const std::shared_ptr<MemoryLedger>& ledger, const std::function<void()>& after_step);

  void handle(http::Request request, std::shared_ptr<http::Exchange> exchange);

 private:
  std::vector<Route> make_table(const ServerConfig& config);
  api::Dispatcher::Hooks hooks(http::Server& server, const std::function<void()>& after_step);

  // A task runs the model. A query needs only the tokenizer.
  Route::Handler task_handler(api::Route route);
  Route::Handler query_handler(std::string (*answer)(std::string_view, const api::RequestContext&));
  Route::Handler prepared_by(Preparer::Work work);
  void start_task(const std::shared_ptr<api::Task>& task, const std::shared_ptr<Call>& call);

  http::Response get_health(const RoutedRequest& request) const;
  http::Response get_metrics(const RoutedRequest& request) const;
  http::Response get_models(const RoutedRequest& request) const;
  http::Response get_model(const RoutedRequest& request) const;
  http::Response get_response(const RoutedRequest& request) const;
  http::Response delete_response(const RoutedRequest& request) const;

  api::RequestContext context() const { return {.models = served_, .store = &store_}; }

  Engine& engine_;
  const std::vector<Route> table_;
  const std::shared_ptr<Backlog> backlog_;
  const api::ServedModels served_;
  mutable api::responses::Store store_;  // It has its own lock.
  Metrics metrics_;
  api::Dispatcher dispatcher_;
  Preparer preparer_;
};

}  // namespace plait::server
