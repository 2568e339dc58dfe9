// The models of a server or a library, by name, under one memory limit. It carries out what
// residency.h decides, on threads of its own.
#pragma once
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/memory_ledger.h"
#include "engine/loop/runner.h"
#include "engine/runtime/model_status.h"
#include "plait/runtime.h"

namespace plait::engine {

inline constexpr const char* kModelNotFound = "model_not_found";  // The code of a RequestError.

// A folder's name may end in a slash, which a URL's path has lost, and Ollama's clients add a tag.
bool is_name_of(std::string_view asked, std::string_view model);

class ModelHost;
struct LeaseState;

// One request's place in the queue for a model, and then its hold on that model. Any thread may use
// it. It must not outlive its runtime.
class Lease {
 public:
  Lease(ModelHost& host, std::shared_ptr<LeaseState> state)
      : host_(host), state_(std::move(state)) {}
  ~Lease();
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;

  const std::string& name() const;  // The model's own.
  bool is_waiting() const;
  void wait() const;

  // These are for once it no longer waits. They throw whatever kept the model from loading.
  Engine& engine() const;
  Runner& runner() const;  // It steps the engine, and gives the outputs to the runtime's sink.
  ModelStatus status() const;

 private:
  ModelHost& host_;
  const std::shared_ptr<LeaseState> state_;
};

struct LeaseOptions {
  std::optional<bool> generates;  // With no name, the first model of this kind is taken.
  bool needs_engine = true;       // If not, the model is only planned, and only status() works.
  std::optional<double> keep_alive_seconds;  // A negative time is for ever.
  // It runs once, on any thread, when the lease stops waiting, unless it never had to wait. It may
  // only pass the word on: it must not wait, throw, or use the runtime.
  std::function<void()> on_ready;
  bool reranks = false;  // It tells the two kinds apart that do not generate.
};

// Any thread may use it. A lone model answers to any name, and is never unloaded.
class Runtime {
 public:
  // Plans and downloads the named models, and loads those that fit. It then sets the capacity of
  // the ledger. Throws UsageError, or an Error if no model can be served.
  explicit Runtime(const RuntimeConfig& config, std::shared_ptr<MemoryLedger> ledger = nullptr);
  Runtime(Engine& engine, std::string name);  // The engine must outlive the runtime.
  ~Runtime();

  // Loading happens on other threads, but this may look at the disk. Throws a RequestError with
  // kModelNotFound.
  std::unique_ptr<Lease> request(std::string_view name, LeaseOptions options);
  // It happens once the model is idle. Gives its name, or nothing for a lone model. Throws as
  // above.
  std::optional<std::string> unload(std::string_view name);

  // The named models come first, then those that were planned on demand. A lone model's status is
  // followed by that of any --embedding-model.
  std::vector<ModelStatus> statuses() const;
  // All that requests may name without a download, adapters included. With --on-demand, this reads
  // the disk.
  std::vector<ModelStatus> catalog() const;

  bool is_on_demand() const;
  Engine* lone_engine() const;  // It is null if there may be several.
  const std::shared_ptr<MemoryLedger>& ledger() const;
  std::string failure() const;  // It is empty unless nothing can be served any more.

  void set_sink(Runner::Sink sink);  // Call it before any Lease::runner().
  // Fails the leases that wait and all later ones, without calling on_ready, and interrupts loads.
  void close();
  // Closes it, and waits for the loads and steps under way. No runner may be used from then on.
  void stop();

 private:
  std::unique_ptr<ModelHost> host_;
};

}  // namespace plait::engine
