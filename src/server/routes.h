// The API of a runtime's models: the table of routes, and what each of them does.
#pragma once
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "api/dispatcher.h"
#include "api/queries.h"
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
  // The runtime and the server must outlive the routes, and the server must have stopped by then.
  // `after_step` runs on the serving thread, once a step's outputs are on their way, and once a
  // wait for a model has ended.
  Routes(engine::Runtime& runtime, const ServerConfig& config, http::Server& server,
         const std::function<void()>& after_step);
  ~Routes();
  Routes(const Routes&) = delete;
  Routes& operator=(const Routes&) = delete;

  void handle(http::Request request, std::shared_ptr<http::Exchange> exchange);

 private:
  std::vector<Route> make_table(const ServerConfig& config);
  api::Dispatcher::Hooks hooks(http::Server& server, const std::function<void()>& after_step);

  // A task runs the model. A query needs only the tokenizer.
  Route::Handler task_handler(api::Route route);
  Route::Handler query_handler(std::string (*answer)(std::string_view, const api::RequestContext&));
  using Work =
      std::function<Preparer::Continuation(const http::Request&, const api::RequestContext&)>;
  Route::Handler prepared_by(Work work);
  // With --on-demand the list comes from the disk, which the serving thread must not wait for.
  using Listing = std::function<http::Response(const RoutedRequest&, const api::ModelList&)>;
  Route::Handler listing_handler(Listing answer);
  void start_task(const std::shared_ptr<api::Task>& task, const std::shared_ptr<Call>& call);

  http::Response get_health(const RoutedRequest& request) const;
  http::Response get_metrics(const RoutedRequest& request) const;
  http::Response get_loaded_models(const RoutedRequest& request) const;
  http::Response get_response(const RoutedRequest& request) const;
  http::Response delete_response(const RoutedRequest& request) const;

  engine::Runtime& runtime_;
  const std::vector<std::string> api_keys_;
  const std::vector<Route> table_;
  const std::shared_ptr<Backlog> backlog_;
  mutable api::responses::Store store_;  // It has its own lock.
  Metrics metrics_;
  api::Dispatcher dispatcher_;
  Preparer preparer_;
};

}  // namespace plait::server
