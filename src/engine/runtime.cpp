#include "plait/runtime.h"

#include "engine/runtime/runtime.h"

namespace plait {

Runtime::Runtime(const RuntimeConfig& config)
    : runtime_(std::make_shared<engine::Runtime>(config)) {}

std::shared_ptr<Engine> Runtime::acquire(std::string_view name) {
  struct Held {
    std::shared_ptr<engine::Runtime> runtime;  // The engine may outlive this object.
    std::unique_ptr<engine::Lease> lease;
  };
  const auto held = std::make_shared<Held>(Held{runtime_, runtime_->request(name, {})});
  held->lease->wait();
  return {held, &held->lease->engine()};
}

void Runtime::unload(std::string_view name) { runtime_->unload(name); }

std::vector<std::string> Runtime::loaded_models() const {
  std::vector<std::string> names;
  for (const engine::ModelStatus& model : runtime_->statuses()) {
    if (model.is_loaded) names.push_back(model.name);
  }
  return names;
}

}  // namespace plait
