#include "server/routes.h"

#include <algorithm>
#include <atomic>
#include <ctime>

#include "base/heap.h"
#include "base/log.h"
#include "base/units.h"
#include "openai/field.h"
#include "openai/json_text.h"
#include "openai/queries.h"
#include "server/embeddings.h"

namespace plait::server {
namespace {

constexpr size_t kSmallBodyBytes = 256 * kKiB;

void warn_of_unknown_fields(const std::vector<std::string>& fields) {
  constexpr size_t kMostNamed = 8;
  std::string names;
  for (size_t index = 0; index < std::min(fields.size(), kMostNamed); ++index) {
    names += (index == 0 ? "" : ", ") + openai::excerpt(fields[index]);
  }
  if (!names.empty()) log::warning("A request has unknown fields, which do nothing: {}", names);
}

}  // namespace

Routes::Routes(Engine& engine, const ServerConfig& config, http::Server& server)
    : engine_(engine),
      server_(server),
      has_metrics_(config.metrics),
      models_(list_models(config.model_name, engine.memory_plan())),
      dispatcher_(engine, server),
      completions_(engine, config.model_name, dispatcher_) {}

std::vector<Routes::Model> Routes::list_models(const std::string& served_name,
                                               const MemoryPlan& plan) {
  std::vector<Model> models;
  const auto add = [&](const std::string& name, int max_tokens) {
    models.push_back({name, openai::model_json(name, std::time(nullptr), max_tokens)});
  };
  add(served_name, plan.max_single_sequence_length);
  if (plan.max_embedding_input > 0 && plan.models.size() > 1) {
    add(plan.models.back().name, plan.max_embedding_input);
  }
  return models;
}

Routes::Route Routes::find(std::string_view path) {
  if (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  if (path == "/v1/chat/completions") return {.post = completion_work(openai::Endpoint::chat)};
  if (path == "/v1/completions") return {.post = completion_work(openai::Endpoint::completions)};
  if (path == "/v1/embeddings") return {.post = embeddings_work()};
  if (path == "/tokenize") return {.post = query_work(openai::answer_tokenize)};
  if (path == "/detokenize") return {.post = query_work(openai::answer_detokenize)};
  if (path == "/v1/models") {
    std::string list;
    for (const Model& model : models_) openai::next_item(list) += model.json;
    return {.get = [list] { return http::Response{.body = openai::model_list_json(list)}; }};
  }
  if (constexpr std::string_view kStart = "/v1/models/"; path.starts_with(kStart)) {
    const Model& model =
        path.substr(kStart.size()) == models_.back().name ? models_.back() : models_[0];
    return {.get = [&model] { return http::Response{.body = model.json}; }};
  }
  if (path == "/health") {
    return {.get = [] { return http::Response{.body = R"({"status":"ok"})"}; }, .is_polled = true};
  }
  if (path == "/metrics" && has_metrics_) {
    const auto report = [this] {
      return http::Response{.body = dispatcher_.metrics().text(engine_.stats()),
                            .content_type = "text/plain; version=0.0.4; charset=utf-8"};
    };
    return {.get = report, .is_polled = true};
  }
  return {};
}

void Routes::handle(http::Request request, std::shared_ptr<http::Exchange> exchange) {
  Route route = find(request.path);
  if (route.is_polled && request.method == "GET") return exchange->reply(route.get());

  const std::string path = openai::excerpt(request.path);
  auto call =
      std::make_shared<Call>(std::move(exchange), fmt::format("{:.16} {}", request.method, path),
                             std::move(request.share), backlog_);
  const std::string method = route.get ? "GET" : "POST";
  if (!route.get && !route.post) {
    call->reply(error_response(
        404,
        fmt::format(
            "There is no route {}. The main ones are /v1/chat/completions, "
            "/v1/completions, /v1/embeddings and /v1/models, so a client's base URL ends in /v1.",
            path)));
  } else if (request.method != method) {
    http::Response response = error_response(405, fmt::format("{} takes only {}.", path, method));
    response.headers.emplace_back("Allow", route.get ? "GET, HEAD" : "POST");
    call->reply(response);
  } else if (route.get) {
    call->reply(route.get());
  } else if (call->admit(1)) {
    run_aside(std::move(route.post), std::move(request.body), std::move(call));
  }
}

Routes::Work Routes::completion_work(openai::Endpoint endpoint) {
  return [this, endpoint](std::string_view body) -> Sequel {
    openai::CompletionRequest parsed = openai::parse_request(endpoint, body);
    warn_of_unknown_fields(std::exchange(parsed.unknown_fields, {}));
    openai::tokenize_prompts(parsed, engine_);
    return [this, request = std::move(parsed)](const std::shared_ptr<Call>& call) mutable {
      // One was admitted on arrival. A count out of range is for the engine to refuse.
      const auto samples = std::clamp<std::int64_t>(request.samples(), 1, openai::kMaxSamples);
      if (call->admit(samples - 1)) completions_.start(std::move(request), call);
    };
  };
}

Routes::Work Routes::embeddings_work() {
  return [this](std::string_view body) -> Sequel {
    openai::EmbeddingsRequest parsed = openai::parse_embeddings_request(body, engine_);
    warn_of_unknown_fields(std::exchange(parsed.unknown_fields, {}));
    return [this, request = std::move(parsed)](const std::shared_ptr<Call>& call) mutable {
      if (!call->admit(std::ssize(request.inputs) - 1)) return;
      start_embeddings(std::move(request), models_.back().name, call, dispatcher_);
    };
  };
}

Routes::Work Routes::query_work(std::string (*answer)(std::string_view, const Engine&)) const {
  return [this, answer](std::string_view body) -> Sequel {
    return [response = http::Response{.body = answer(body, engine_)}](
               const std::shared_ptr<Call>& call) { call->reply(response); };
  };
}

void Routes::run_aside(Work work, std::string body, std::shared_ptr<Call> call) {
  auto client_left = std::make_shared<std::atomic<bool>>(false);
  call->exchange().on_disconnect([client_left] { *client_left = true; });
  WorkQueue& lane = body.size() <= kSmallBodyBytes ? small_bodies_ : large_bodies_;
  lane.push([this, client_left, work = std::move(work), body = std::move(body),
             call = std::move(call)]() mutable {
    Sequel sequel;
    try {
      if (!*client_left) sequel = work(body);
    } catch (const RequestError& error) {
      sequel = [error](const std::shared_ptr<Call>& failed) { failed->reject(error); };
    } catch (const std::exception& error) {
      sequel = [message = std::string(error.what())](const std::shared_ptr<Call>& failed) {
        failed->reply(error_response(500, message), message);
      };
    }
    // The body goes first, since the call gives its share back.
    const bool is_large = std::exchange(body, {}).size() > kSmallBodyBytes;
    if (is_large) release_free_memory();
    server_.post([client_left, sequel = std::move(sequel), call = std::move(call)] {
      if (*client_left) return call->log("closed by the client");
      try {
        sequel(call);
      } catch (const RequestError& error) {
        call->reject(error);
      }
    });
  });
}

}  // namespace plait::server
