#include "capi/engine_handle.h"

#include "api/media/fetches.h"
#include "api/queries.h"
#include "base/error.h"
#include "base/heap.h"
#include "base/json_writer.h"
#include "base/progress.h"

namespace plait::capi {
namespace {

std::string models_json(const api::ModelList& models) {
  std::string out;
  JsonWriter json(out);
  json.array([&] {
    for (const engine::ModelStatus& model : models) {
      json.object([&] {
        json.member("name", model.name);
        json.member("is_loaded", model.is_loaded);
        api::write_max_tokens(json.key("max_model_len"), model);
        json.key("pooling").text_or_null(model.facts.pooling);
        json.member("takes_images", model.facts.takes_images);
        json.member("is_encoder", model.facts.is_encoder);
      });
    }
  });
  return out;
}

std::string stats_json(const api::ModelList& models) {
  EngineStats stats;
  for (const engine::ModelStatus& model : models) engine::add_stats(stats, model.stats);
  return json_object([&](JsonWriter& json) {
    json.member("requests_running", stats.requests_running);
    json.member("requests_waiting", stats.requests_waiting);
    json.member("kv_pages", stats.kv_pages);
    json.member("kv_pages_in_use", stats.kv_pages_in_use);
    json.member("preemptions", stats.preemptions);
    json.member("prompt_tokens", stats.prompt_tokens);
    json.member("cached_prompt_tokens", stats.cached_prompt_tokens);
    json.member("generated_tokens", stats.generated_tokens);
    json.member("draft_tokens", stats.draft_tokens);
    json.member("draft_tokens_accepted", stats.draft_tokens_accepted);
    json.member("prompt_images", stats.prompt_images);
    json.member("encoded_images", stats.encoded_images);
  });
}

}  // namespace

void EngineHandle::load(const Options& options) {
  check_open();
  if (is_claimed_.exchange(true)) fail<UsageError>("This engine has a model. Make another engine.");
  try {
    // No lock is held meanwhile, so that close() need not wait for a download that has stalled.
    const InterruptScope scope(is_closed_);
    auto loaded = std::make_unique<engine::Runtime>(options.runtime);
    const std::lock_guard lock(lifetime_);
    check_open();
    runtime_ = std::move(loaded);
    media_ = options.media;
  } catch (...) {
    is_claimed_ = false;
    check_open();
    throw;
  }
}

void EngineHandle::close() {
  is_closed_ = true;  // This comes first, so that new calls cannot starve the lock.
  if (const Use waking(lifetime_); runtime_)
    runtime_->close();  // Calls may be waiting for a model.
  const std::lock_guard lock(lifetime_);
  service_.reset();
  stepper_.reset();
  ready_tags_->close();
  if (!runtime_) return;
  runtime_.reset();
  release_free_memory();
}

void EngineHandle::check_open() const {
  if (is_closed_) fail<EngineFailure>("The engine is closed.");
}

EngineHandle::Use EngineHandle::use() {
  check_open();
  Use lock(lifetime_);
  check_open();
  if (!runtime_) fail<UsageError>("The engine has no model. Call plait_engine_load() first.");
  return lock;
}

api::Service& EngineHandle::service() {
  const std::lock_guard lock(choosing_);
  if (stepper_) fail<UsageError>("This engine is driven step by step, so it cannot step itself.");
  return service_ ? *service_ : service_.emplace(*runtime_, media_);
}

Stepper& EngineHandle::stepper() {
  const std::lock_guard lock(choosing_);
  if (service_) fail<UsageError>("This engine steps itself, so it cannot be driven step by step.");
  Engine* const lone = runtime_->lone_engine();
  if (lone == nullptr) fail<UsageError>("An engine that is driven step by step has one model.");
  return stepper_ ? *stepper_ : stepper_.emplace(*lone);
}

std::string EngineHandle::query(std::string_view path, std::string_view body) {
  const Use lock = use();
  if (path == "/stats") return stats_json(runtime_->statuses());
  if (path == "/models") return models_json(runtime_->catalog());
  if (path == "/tokenize" || path == "/detokenize") {
    const auto answer = path == "/tokenize" ? api::answer_tokenize : api::answer_detokenize;
    api::ModelChoice models(*runtime_);
    api::Fetches fetches(media_, runtime_->ledger());
    const auto read = [&] { return answer(body, {.models = models, .fetches = &fetches}); };
    return models.once_ready([&] { return fetches.once_fetched(read); });
  }
  fail<UsageError>("There is no query {}. There are /tokenize, /detokenize, /stats and /models.",
                   api::excerpt(path));
}

std::unique_ptr<api::Answer> EngineHandle::request(std::string_view path, std::string_view body,
                                                   std::uint64_t tag) {
  const std::optional<api::Route> route = api::route_at(path);
  if (!route) {
    fail<UsageError>(
        "There is no route {}. The main ones are /v1/chat/completions, /v1/completions and "
        "/v1/embeddings.",
        api::excerpt(path));
  }
  api::AnswerOptions options;
  if (tag != 0) options.on_ready = [ready = ready_tags_, tag] { ready->add(tag); };
  const Use lock = use();
  return service().start(*route, body, options);
}

void EngineHandle::add_request(RequestId id, std::string_view body) {
  const Use lock = use();
  stepper().add_request(id, body);
}

void EngineHandle::abort_request(RequestId id) {
  const Use lock = use();
  stepper().abort_request(id);
}

std::optional<std::string> EngineHandle::step() {
  const Use lock = use();
  return stepper().step();
}

}  // namespace plait::capi
