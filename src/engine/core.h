// What is behind Engine: sets the parts up, and passes requests from any thread to the loop.
#pragma once
#include <memory>
#include <mutex>
#include <unordered_set>
#include <vector>

#include "engine/device.h"
#include "engine/language.h"
#include "engine/loop.h"
#include "engine/planner.h"
#include "plait/engine.h"

namespace plait::engine {

// See Engine for the contracts.
class Core {
 public:
  // `config` must have passed check_config().
  explicit Core(const EngineConfig& config, const BackendFactory& make_backend = {});

  // An engine on a back end of the caller's, for tests and benchmarks.
  static Engine engine_on(const EngineConfig& config, const BackendFactory& make_backend) {
    return Engine(std::make_unique<Core>(config, make_backend));
  }

  void add_request(Request request);
  void abort_request(RequestId id);
  std::vector<RequestOutput> step();
  bool has_work() const;
  EngineStats stats() const;

  const Language& language() const { return language_; }
  const MemoryPlan& memory_plan() const { return plan_.memory; }
  const Device& device() const { return device_; }

 private:
  void take_inbox();

  Device device_;
  std::vector<ModelSpec> models_;
  Plan plan_;
  int context_tokens_;
  Language language_;
  Loop loop_;

  mutable std::mutex mutex_;  // Guards the rest, and is never held while the model runs.
  std::vector<std::unique_ptr<Job>> arrivals_;
  std::vector<RequestId> aborts_;
  std::unordered_set<RequestId> unfinished_;
  EngineStats stats_;  // Of the loop.
};

}  // namespace plait::engine
