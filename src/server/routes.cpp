#include "server/routes.h"

#include "api/field.h"
#include "api/queries.h"
#include "server/call_recipient.h"

namespace plait::server {
namespace {

http::Response no_route(std::string_view path, const std::string& allowed_methods) {
  if (allowed_methods.empty()) {
    return error_response(
        404, fmt::format("There is no route {}. The main ones are /v1/chat/completions, "
                         "/v1/completions, /v1/embeddings and /v1/models, so a client's base URL "
                         "ends in /v1.",
                         api::excerpt(path)));
  }
  http::Response response =
      error_response(405, fmt::format("{} takes only {}.", api::excerpt(path), allowed_methods));
  response.headers.emplace_back("Allow", allowed_methods);
  return response;
}

}  // namespace

Routes::Routes(Engine& engine, const ServerConfig& config, http::Server& server,
               const std::shared_ptr<MemoryLedger>& ledger, const std::function<void()>& after_step)
    : engine_(engine),
      table_(make_table(config)),
      backlog_(std::make_shared<Backlog>(Backlog{.max_samples = config.max_queue_length})),
      served_(engine, config.model_name),
      dispatcher_(engine, ledger, hooks(server, after_step)),
      preparer_(server, ledger) {}

std::vector<Route> Routes::make_table(const ServerConfig& config) {
  const auto at_once = [this](http::Response (Routes::*answer)(const RoutedRequest&) const) {
    return [this, answer](const RoutedRequest& request, const std::shared_ptr<Call>& call) {
      call->reply((this->*answer)(request));
    };
  };
  std::vector<Route> table = {
      {"POST", "/tokenize", query_handler(api::answer_tokenize)},
      {"POST", "/detokenize", query_handler(api::answer_detokenize)},
      {"GET", "/v1/models", at_once(&Routes::get_models)},
      {"GET", "/v1/models/{id}", at_once(&Routes::get_model)},
      {"GET", "/health", at_once(&Routes::get_health), /*is_logged=*/false},
  };
  for (const api::TaskRoute& task : api::task_routes()) {
    table.push_back({"POST", task.path, task_handler(task.route)});
  }
  if (config.metrics) {
    table.push_back({"GET", "/metrics", at_once(&Routes::get_metrics), /*is_logged=*/false});
  }
  return table;
}

void Routes::handle(http::Request request, std::shared_ptr<http::Exchange> exchange) {
  RouteMatch match = match_route(table_, request.header.method, request.header.path);
  const bool is_logged = match.route == nullptr || match.route->is_logged;
  const auto call = std::make_shared<Call>(std::move(exchange),
                                           is_logged ? label_of(request.header) : "", backlog_);
  if (match.route == nullptr) {
    return call->reply(no_route(request.header.path, match.allowed_methods));
  }
  try {
    match.route->handler({std::move(request), std::move(match.parameter)}, call);
  } catch (const std::exception&) {
    call->reply_to_error(std::current_exception());
  }
}

api::Dispatcher::Hooks Routes::hooks(http::Server& server,
                                     const std::function<void()>& after_step) {
  const auto post = [&server, after_step](std::function<void()> delivery) {
    server.post([after_step, deliver = std::move(delivery)] {
      deliver();
      after_step();
    });
  };
  return {.post = post,
          .on_finished = [this](const Usage& usage) { metrics_.count_finished(usage); },
          .on_aborted = [this] { metrics_.count_aborted(); },
          .drop_stalled_reader = [&server] { return server.drop_stalled_reader(); }};
}

Route::Handler Routes::task_handler(api::Route route) {
  return prepared_by([this, route](const http::Request& request) -> Preparer::Continuation {
    const std::shared_ptr<api::Task> task = api::prepare_task(route, request.body, {served_});
    return {[this, task](const std::shared_ptr<Call>& call) { start_task(task, call); },
            task->queued_bytes()};
  });
}

Route::Handler Routes::query_handler(std::string (*answer)(std::string_view,
                                                           const api::RequestContext&)) {
  return prepared_by([this, answer](const http::Request& request) -> Preparer::Continuation {
    http::Response response{.body = answer(request.body, {served_})};
    const size_t bytes = response.body.size();
    return {[ready = std::move(response)](const std::shared_ptr<Call>& call) mutable {
              call->reply(std::move(ready));
            },
            bytes};
  });
}

Route::Handler Routes::prepared_by(Preparer::Work work) {
  return
      [this, prepare = std::move(work)](RoutedRequest request, const std::shared_ptr<Call>& call) {
        // A request counts as one sample until it has been read.
        if (call->admit(1)) preparer_.start(prepare, std::move(request), call);
      };
}

void Routes::start_task(const std::shared_ptr<api::Task>& task, const std::shared_ptr<Call>& call) {
  if (!call->admit(task->samples() - 1)) return;
  const auto recipient = std::make_shared<CallRecipient>(call, task->stream_format());
  const auto ticket = dispatcher_.start(task, recipient);
  if (task->requests() == 0) return;
  call->exchange().on_disconnect([this, ticket, weak = std::weak_ptr(call)] {
    if (const auto abandoned = weak.lock()) {
      dispatcher_.cancel(ticket);
      abandoned->log_early_end();
    }
  });
  if (task->is_streamed())
    call->exchange().on_silence([this, ticket] { dispatcher_.keep_alive(ticket); });
}

http::Response Routes::get_health(const RoutedRequest& /*request*/) const {
  return {.body = R"({"status":"ok"})"};
}

http::Response Routes::get_metrics(const RoutedRequest& /*request*/) const {
  return {.body = metrics_.text(engine_.stats()),
          .content_type = "text/plain; version=0.0.4; charset=utf-8"};
}

http::Response Routes::get_models(const RoutedRequest& /*request*/) const {
  return {.body = api::model_list_json(served_)};
}

http::Response Routes::get_model(const RoutedRequest& request) const {
  if (const api::ServedModel* model = served_.find(request.parameter)) {
    return {.body = api::model_json(*model)};
  }
  return error_response(404,
                        fmt::format("There is no model {}. GET /v1/models lists those served here.",
                                    api::excerpt(request.parameter)),
                        "model", "model_not_found");
}

}  // namespace plait::server
