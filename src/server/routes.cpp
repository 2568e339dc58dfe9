#include "server/routes.h"

#include "api/anthropic/routes.h"
#include "api/field.h"
#include "api/ollama/routes.h"
#include "api/queries.h"
#include "api/responses/routes.h"
#include "server/api_keys.h"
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

http::Response list_models(const RoutedRequest& request, const api::ModelList& models) {
  const bool is_anthropic = protocol_of(request.header) == api::Protocol::anthropic;
  return {.body = is_anthropic ? api::anthropic::model_list_json(models)
                               : api::model_list_json(models)};
}

http::Response describe_model(const RoutedRequest& request, const api::ModelList& models) {
  const api::Protocol protocol = protocol_of(request.header);
  for (const engine::ModelStatus& model : models) {
    if (!engine::is_name_of(request.parameter, model.name)) continue;
    const bool is_anthropic = protocol == api::Protocol::anthropic;
    return {.body = is_anthropic ? api::anthropic::model_json(model) : api::model_json(model)};
  }
  return error_response(
      protocol, {404,
                 fmt::format("There is no model {}. GET /v1/models lists those served here.",
                             api::excerpt(request.parameter)),
                 "model", engine::kModelNotFound});
}

http::Response list_tags(const RoutedRequest& /*request*/, const api::ModelList& models) {
  return {.body = api::ollama::tags_json(models)};
}

Preparer::Continuation replying_with(http::Response response) {
  const size_t bytes = response.body.size();
  return {[ready = std::move(response)](const std::shared_ptr<Call>& call) mutable {
            call->reply(std::move(ready));
          },
          bytes};
}

}  // namespace

Routes::Routes(engine::Runtime& runtime, const ServerConfig& config, http::Server& server,
               const std::function<void()>& after_step)
    : runtime_(runtime),
      api_keys_(config.access.api_keys),
      table_(make_table(config)),
      backlog_(std::make_shared<Backlog>(Backlog{.max_samples = config.max_queue_length})),
      store_(runtime.ledger()),
      dispatcher_(runtime, hooks(server, after_step)),
      preparer_(server, runtime, config.media, after_step) {}

// The preparer goes first, and no wait for a model may end in it from then on.
Routes::~Routes() { runtime_.close(); }

std::vector<Route> Routes::make_table(const ServerConfig& config) {
  const auto at_once = [this](http::Response (Routes::*answer)(const RoutedRequest&) const) {
    return [this, answer](const RoutedRequest& request, const std::shared_ptr<Call>& call) {
      call->reply((this->*answer)(request));
    };
  };
  std::vector<Route> table = {
      {"POST", "/tokenize", query_handler(api::answer_tokenize)},
      {"POST", "/detokenize", query_handler(api::answer_detokenize)},
      {"GET", "/v1/models", listing_handler(list_models)},
      {"GET", "/v1/models/{id}", listing_handler(describe_model)},
      {"POST", "/v1/responses/input_tokens", query_handler(api::responses::answer_input_tokens)},
      {"GET", "/v1/responses/{id}", at_once(&Routes::get_response)},
      {"DELETE", "/v1/responses/{id}", at_once(&Routes::delete_response)},
      {"POST", "/v1/messages/count_tokens", query_handler(api::anthropic::answer_count_tokens)},
      {"POST", "/api/show", query_handler(api::ollama::answer_show)},
      {"GET", "/api/tags", listing_handler(list_tags)},
      {"GET", "/api/ps", at_once(&Routes::get_loaded_models)},
      {"GET", "/api/version",
       [](const RoutedRequest&, const std::shared_ptr<Call>& call) {
         call->reply({.body = api::ollama::version_json()});
       }},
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
  std::string owner = owner_of(request.header, api_keys_).value_or("");
  try {
    match.route->handler({std::move(request), std::move(match.parameter), std::move(owner)}, call);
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
          .on_finished = [this](const std::string& model,
                                const Usage& usage) { metrics_.count_finished(model, usage); },
          .on_aborted = [this](const std::string& model) { metrics_.count_aborted(model); },
          .drop_stalled_reader = [&server] { return server.drop_stalled_reader(); }};
}

Route::Handler Routes::task_handler(api::Route route) {
  return prepared_by(
      [this, route](const http::Request& request, const api::RequestContext& context) {
        const std::shared_ptr<api::Task> task = api::prepare_task(route, request.body, context);
        return Preparer::Continuation{
            [this, task](const std::shared_ptr<Call>& call) { start_task(task, call); },
            task->queued_bytes()};
      });
}

Route::Handler Routes::query_handler(std::string (*answer)(std::string_view,
                                                           const api::RequestContext&)) {
  return prepared_by([answer](const http::Request& request, const api::RequestContext& context) {
    return replying_with({.body = answer(request.body, context)});
  });
}

Route::Handler Routes::prepared_by(Work work) {
  return
      [this, prepare = std::move(work)](RoutedRequest request, const std::shared_ptr<Call>& call) {
        const auto in_context = [this, &prepare, owner = request.owner](const http::Request& read,
                                                                        api::ModelChoice& models,
                                                                        api::Fetches& fetches) {
          return prepare(read,
                         {.models = models, .store = &store_, .owner = owner, .fetches = &fetches});
        };
        // A request counts as one sample until it has been read.
        if (call->admit(1)) preparer_.start(in_context, std::move(request), call);
      };
}

Route::Handler Routes::listing_handler(Listing answer) {
  return
      [this, list = std::move(answer)](RoutedRequest request, const std::shared_ptr<Call>& call) {
        if (!runtime_.is_on_demand()) return call->reply(list(request, runtime_.catalog()));
        const auto from_disk = [this, &list, parameter = request.parameter](
                                   const http::Request& read, api::ModelChoice&, api::Fetches&) {
          return replying_with(list({{read.header}, parameter}, runtime_.catalog()));
        };
        preparer_.start(from_disk, std::move(request), call);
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
  return {.body = metrics_.text(runtime_.statuses(), runtime_.lone_engine() == nullptr),
          .content_type = "text/plain; version=0.0.4; charset=utf-8"};
}

http::Response Routes::get_loaded_models(const RoutedRequest& /*request*/) const {
  return {.body = api::ollama::ps_json(runtime_.statuses())};
}

http::Response Routes::get_response(const RoutedRequest& request) const {
  if (request.header.query.find("stream=true") != std::string::npos) {
    throw RequestError("stream", "A stored response cannot be streamed again. Leave stream out.");
  }
  const auto stored = store_.find(request.parameter, request.owner);
  return stored ? http::Response{.body = stored->json} : no_response(request);
}

http::Response Routes::delete_response(const RoutedRequest& request) const {
  if (!store_.remove(request.parameter, request.owner)) return no_response(request);
  return {.body = api::responses::deleted_json(request.parameter)};
}

}  // namespace plait::server
