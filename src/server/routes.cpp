#include "server/routes.h"

#include "api/anthropic/routes.h"
#include "api/field.h"
#include "api/ollama/routes.h"
#include "api/queries.h"
#include "api/responses/routes.h"
#include "server/call_recipient.h"

namespace plait::server {
namespace {

http::Response no_route(const http::RequestHeader& header, const std::string& allowed_methods) {
  const api::Protocol protocol = protocol_of(header);
  const std::string path = api::excerpt(header.path);
  if (allowed_methods.empty()) {
    return error_response(
        protocol,
        {404, fmt::format("There is no route {}. The main ones are /v1/chat/completions, "
                          "/v1/responses, /v1/messages and /api/chat. So the base URL ends in "
                          "/v1 for OpenAI's clients, and not for Anthropic's or Ollama's.",
                          path)});
  }
  http::Response response =
      error_response(protocol, {405, fmt::format("{} takes only {}.", path, allowed_methods)});
  response.headers.emplace_back("Allow", allowed_methods);
  return response;
}

http::Response no_response(const RoutedRequest& request) {
  return error_response(api::Protocol::openai,
                        {404, "The " + api::responses::not_stored_message(request.parameter)});
}

}  // namespace

Routes::Routes(Engine& engine, const ServerConfig& config, http::Server& server,
               const std::shared_ptr<MemoryLedger>& ledger, const std::function<void()>& after_step)
    : engine_(engine),
      table_(make_table(config)),
      backlog_(std::make_shared<Backlog>(Backlog{.max_samples = config.max_queue_length})),
      served_(engine, config.model_name),
      store_(ledger),
      dispatcher_(engine, ledger, hooks(server, after_step)),
      preparer_(server, ledger) {}

std::vector<Route> Routes::make_table(const ServerConfig& config) {
  const auto at_once = [this](http::Response (Routes::*answer)(const RoutedRequest&) const) {
    return [this, answer](const RoutedRequest& request, const std::shared_ptr<Call>& call) {
      call->reply((this->*answer)(request));
    };
  };
  const auto describing = [this](std::string (*describe)(const api::ServedModels&)) {
    return [this, describe](const RoutedRequest&, const std::shared_ptr<Call>& call) {
      call->reply({.body = describe(served_)});
    };
  };
  std::vector<Route> table = {
      {"POST", "/tokenize", query_handler(api::answer_tokenize)},
      {"POST", "/detokenize", query_handler(api::answer_detokenize)},
      {"GET", "/v1/models", at_once(&Routes::get_models)},
      {"GET", "/v1/models/{id}", at_once(&Routes::get_model)},
      {"POST", "/v1/responses/input_tokens", query_handler(api::responses::answer_input_tokens)},
      {"GET", "/v1/responses/{id}", at_once(&Routes::get_response)},
      {"DELETE", "/v1/responses/{id}", at_once(&Routes::delete_response)},
      {"POST", "/v1/messages/count_tokens", query_handler(api::anthropic::answer_count_tokens)},
      {"POST", "/api/show", query_handler(api::ollama::answer_show)},
      {"GET", "/api/tags", describing(api::ollama::tags_json)},
      {"GET", "/api/ps", describing(api::ollama::ps_json)},
      {"GET", "/api/version",
       describing([](const api::ServedModels&) { return api::ollama::version_json(); })},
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
  const auto call = std::make_shared<Call>(std::move(exchange), protocol_of(request.header),
                                           is_logged ? label_of(request.header) : "", backlog_);
  if (match.route == nullptr) {
    return call->reply(no_route(request.header, match.allowed_methods));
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
    const std::shared_ptr<api::Task> task = api::prepare_task(route, request.body, context());
    return {[this, task](const std::shared_ptr<Call>& call) { start_task(task, call); },
            task->queued_bytes()};
  });
}

Route::Handler Routes::query_handler(std::string (*answer)(std::string_view,
                                                           const api::RequestContext&)) {
  return prepared_by([this, answer](const http::Request& request) -> Preparer::Continuation {
    http::Response response{.body = answer(request.body, context())};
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

http::Response Routes::get_models(const RoutedRequest& request) const {
  const bool is_anthropic = protocol_of(request.header) == api::Protocol::anthropic;
  return {.body = is_anthropic ? api::anthropic::model_list_json(served_)
                               : api::model_list_json(served_)};
}

http::Response Routes::get_model(const RoutedRequest& request) const {
  const api::Protocol protocol = protocol_of(request.header);
  if (const api::ServedModel* model = served_.find(request.parameter)) {
    const bool is_anthropic = protocol == api::Protocol::anthropic;
    return {.body = is_anthropic ? api::anthropic::model_json(*model) : api::model_json(*model)};
  }
  return error_response(
      protocol, {404,
                 fmt::format("There is no model {}. GET /v1/models lists those served here.",
                             api::excerpt(request.parameter)),
                 "model", "model_not_found"});
}

http::Response Routes::get_response(const RoutedRequest& request) const {
  if (request.header.query.find("stream=true") != std::string::npos) {
    throw RequestError("stream", "A stored response cannot be streamed again. Leave stream out.");
  }
  const auto stored = store_.find(request.parameter, context().owner);
  return stored ? http::Response{.body = stored->json} : no_response(request);
}

http::Response Routes::delete_response(const RoutedRequest& request) const {
  if (!store_.remove(request.parameter, context().owner)) return no_response(request);
  return {.body = api::responses::deleted_json(request.parameter)};
}

}  // namespace plait::server
