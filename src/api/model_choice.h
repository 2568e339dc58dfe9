// How a request's `model` picks an engine, which then stays loaded until the request is over.
#pragma once
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "api/served_models.h"
#include "engine/runtime/runtime.h"

namespace plait::api {

// The request has joined the queue for its model. Read it again, with the same choice, once that no
// longer waits. It is not an Error, so that nothing takes it for a fault.
class ModelNotReady : public std::exception {
 public:
  const char* what() const noexcept override { return "The model is not loaded yet."; }
};

// Each request has one, which a shared_ptr owns. One thread at a time may use it.
class ModelChoice : public std::enable_shared_from_this<ModelChoice> {
 public:
  // `on_ready` is as in engine::LeaseOptions. The runtime must outlive the choice.
  explicit ModelChoice(engine::Runtime& runtime, std::function<void()> on_ready = {})
      : runtime_(runtime), on_ready_(std::move(on_ready)) {}

  void set_keep_alive(std::optional<double> seconds) { keep_alive_ = seconds; }  // Call it first.

  // The first call of these five decides the engine. They throw ModelNotReady, or what
  // Runtime::request() and Lease::engine() do.
  const ServedModel& generator(std::string_view name, GenerationConfig& config);  // Sets `adapter`.
  const ServedModel& embedder(std::string_view name) { return served(name, false).embedder(name); }
  const ServedModel& reranker(std::string_view name) {
    reranks_ = true;
    return embedder(name);
  }
  const ServedModel& of_any_kind(std::string_view name);
  engine::ModelStatus describe(std::string_view name);  // It loads nothing.

  engine::Runtime& runtime() const { return runtime_; }
  bool is_waiting() const { return lease_ && lease_->is_waiting(); }
  const engine::Lease& lease() const { return *lease_; }  // There is one once a model is chosen.

  // For a caller that may block: runs `action` again each time that it throws ModelNotReady.
  template <class Action>
  auto once_ready(const Action& action) {
    for (;; lease_->wait()) {
      try {
        return action();
      } catch (const ModelNotReady&) {
        continue;
      }
    }
  }

 private:
  void ask_for(std::string_view name, std::optional<bool> generates, bool needs_engine);
  const ServedModels& served(std::string_view name, std::optional<bool> generates);
  std::string_view name_in_engine(std::string_view name) const;

  engine::Runtime& runtime_;
  const std::function<void()> on_ready_;
  std::optional<double> keep_alive_;
  bool reranks_ = false;
  std::unique_ptr<engine::Lease> lease_;
  std::optional<ServedModels> served_;
};

}  // namespace plait::api
