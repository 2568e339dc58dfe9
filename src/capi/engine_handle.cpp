#include "capi/engine_handle.h"

#include "api/field.h"
#include "base/error.h"
#include "base/heap.h"
#include "base/progress.h"
#include "capi/queries.h"

namespace plait::capi {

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
  return answer_query(*runtime_, media_, path, body);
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
  options.is_cancelled = [this] { return is_closed_.load(); };
  const Use lock = use();
  try {
    return service().start(*route, body, options);
  } catch (const RequestError&) {
    check_open();  // Closing may have ended a download.
    throw;
  }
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
