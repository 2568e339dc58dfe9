// Several models under one memory limit. docs/several-models.md explains the rules.
#pragma once
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "plait/config.h"
#include "plait/engine.h"
#include "plait/export.h"

namespace plait {

namespace engine {
class Runtime;
}  // namespace engine

struct RuntimeConfig {
  struct Model {
    std::string model;      // It is as EngineConfig::model.
    std::string name;       // Requests call it this. By default it is `model`.
    std::string overrides;  // Its own options, as in "quantization=q4;context_window_size=8192".
  };

  std::vector<Model> models;
  // The memory limit, device and threads are those of all models together. Options that suit only
  // one model, such as `lora`, are the first's. `model` is not read.
  EngineConfig options;
  bool on_demand = false;   // Also serves any model in the Hugging Face cache, by its name.
  bool allow_pull = false;  // Does that too, and downloads one that is not there.
  double keep_alive_seconds =
      300;  // Such a model is unloaded once idle this long, unless it is < 0.
};

// Models that fit stay loaded side by side. Otherwise the least recently used gives way once it is
// not in use. Any thread may call it.
class PLAIT_API Runtime {
 public:
  // Plans the named models, and loads those that fit. Throws UsageError, or an Error if none works.
  explicit Runtime(const RuntimeConfig& config);

  // Waits for the model's turn, and loads it if need be. It then stays loaded until the result and
  // its copies are destroyed, so let go of one model before asking for another. Throws an Error if
  // it cannot be loaded, which is a RequestError if there is no such model.
  std::shared_ptr<Engine> acquire(std::string_view name);

  void unload(std::string_view name);  // It happens once the model is not in use.
  std::vector<std::string> loaded_models() const;

 private:
  std::shared_ptr<engine::Runtime> runtime_;
};

}  // namespace plait
