#include "server/routes.h"

#include <atomic>
#include <ctime>

#include "base/heap.h"
#include "base/log.h"
#include "base/units.h"
#include "openai/field.h"
#include "openai/queries.h"

namespace plait::server {
namespace {

constexpr size_t kSmallBodyBytes = 256 * kKiB;

// Passes a task's answer to its client.
class CallRecipient final : public openai::Recipient {
 public:
  CallRecipient(std::shared_ptr<Call> call, bool is_streamed)
      : call_(std::move(call)), is_streamed_(is_streamed) {}

  // Its status is 200 from then on, whatever follows.
  void begin_stream() {
    if (!std::exchange(is_streaming_, true)) call_->exchange().begin_stream();
  }

  bool is_behind() const override { return call_->exchange().is_behind(); }
  void note_held_back(size_t bytes) override { call_->exchange().hold_back(bytes); }

  void write(std::string_view events) override {
    begin_stream();
    call_->exchange().write(events);
  }

  void finish(openai::Ending ending) override {
    const int status = ending.status();
    if (status == 200 && is_streamed_) begin_stream();
    if (is_streaming_) {
      call_->exchange().end_stream(ending.text);
      call_->log(std::to_string(status), ending.note);
    } else if (status == 200) {
      call_->reply({.body = std::move(ending.text)}, ending.note);
    } else {
      call_->reply(error_response(status, ending.error, ending.error_field), ending.note);
    }
  }

 private:
  std::shared_ptr<Call> call_;
  bool is_streamed_;
  bool is_streaming_ = false;
};

}  // namespace

Routes::Routes(Engine& engine, const ServerConfig& config, http::Server& server,
               const std::function<void()>& after_step)
    : engine_(engine),
      server_(server),
      has_metrics_(config.metrics),
      models_(list_models(config.model_name, engine.memory_plan())),
      backlog_(std::make_shared<Backlog>(Backlog{.most_samples = config.max_queue_length})),
      served_(engine, config.model_name),
      dispatcher_(engine, hooks(after_step)) {}

openai::Dispatcher::Hooks Routes::hooks(const std::function<void()>& after_step) {
  const auto post = [this, after_step](std::function<void()> delivery) {
    server_.post([after_step, deliver = std::move(delivery)] {
      deliver();
      after_step();
    });
  };
  return {.post = post,
          .on_finished = [this](const Usage& usage) { metrics_.count_finished(usage); },
          .on_aborted = [this] { metrics_.count_aborted(); }};
}

std::vector<Routes::Model> Routes::list_models(const std::string& served_name,
                                               const MemoryPlan& plan) {
  std::vector<Model> models;
  const auto add = [&](const std::string& name, int max_tokens) {
    models.push_back({name, openai::model_json(name, std::time(nullptr), max_tokens)});
  };
  add(served_name, plan.max_single_sequence_length);
  if (openai::embeds_with_second_model(plan)) {
    add(plan.find(ModelRole::embedder)->name, plan.max_embedding_input);
  }
  return models;
}

Routes::Route Routes::find(std::string_view path) {
  if (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  if (const auto route = openai::route_at(path)) return {.post = task_work(*route)};
  if (path == "/tokenize") return {.post = query_work(openai::answer_tokenize)};
  if (path == "/detokenize") return {.post = query_work(openai::answer_detokenize)};
  if (path == "/v1/models") {
    std::vector<std::string_view> list;
    for (const Model& model : models_) list.push_back(model.json);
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
      return http::Response{.body = metrics_.text(engine_.stats()),
                            .content_type = "text/plain; version=0.0.4; charset=utf-8"};
    };
    return {.get = report, .is_polled = true};
  }
  return {};
}

void Routes::handle(http::Request request, std::shared_ptr<http::Exchange> exchange) {
  Route route = find(request.path);
  if (route.is_polled && request.method == "GET") {
    exchange->reply(route.get());
    return;
  }

  const std::string path = openai::excerpt(request.path);
  auto call = std::make_shared<Call>(std::move(exchange), label_of(request.method, request.path),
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
    call->reply(std::move(response));
  } else if (route.get) {
    call->reply(route.get());
  } else if (call->admit(1)) {
    run_aside(std::move(route.post), std::move(request.body), std::move(call));
  }
}

Routes::Work Routes::task_work(openai::Route route) {
  return [this, route](std::string_view body) -> Sequel {
    const std::shared_ptr<openai::Task> task = openai::prepare_task(route, body, served_);
    return [this, task](const std::shared_ptr<Call>& call) {
      // One sample was admitted on arrival.
      if (!call->admit(task->samples() - 1) || !call->weigh(task->settings_bytes())) return;
      const auto recipient = std::make_shared<CallRecipient>(call, task->is_streamed());
      const auto ticket = dispatcher_.start(task, recipient);
      call->exchange().on_disconnect([this, ticket, weak = std::weak_ptr(call)] {
        if (const auto abandoned = weak.lock()) {
          dispatcher_.cancel(ticket);
          abandoned->log_early_end();
        }
      });
      if (task->is_streamed() && !task->may_yet_be_refused()) recipient->begin_stream();
    };
  };
}

Routes::Work Routes::query_work(std::string (*answer)(std::string_view, const Engine&)) const {
  return [this, answer](std::string_view body) -> Sequel {
    return [response = http::Response{.body = answer(body, engine_)}](
               const std::shared_ptr<Call>& call) mutable { call->reply(std::move(response)); };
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
    } catch (const std::exception&) {
      sequel = [error = std::current_exception()](const std::shared_ptr<Call>& failed) {
        failed->reply_to_error(error);
      };
    }
    // The body goes first, since the call gives its share back.
    const bool is_large = std::exchange(body, {}).size() > kSmallBodyBytes;
    if (is_large) release_free_memory();
    server_.post([client_left, sequel = std::move(sequel), call = std::move(call)] {
      if (*client_left) return call->log_early_end();
      try {
        sequel(call);
      } catch (const std::exception&) {
        call->reply_to_error(std::current_exception());
      }
    });
  });
}

}  // namespace plait::server
