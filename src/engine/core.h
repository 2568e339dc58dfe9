// Implements Engine: sets the parts up, and passes requests from any thread to the loop.
#pragma once
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_set>
#include <vector>

#include "engine/device/device.h"
#include "engine/device/sharing.h"
#include "engine/load/adapters.h"
#include "engine/load/text_processor.h"
#include "engine/loop/embedder.h"
#include "engine/loop/loop.h"
#include "engine/plan/planner.h"
#include "formats/hub/use_mark.h"
#include "grammar/compiler.h"
#include "plait/engine.h"

namespace plait::engine {

// See Engine for the contracts.
class Core {
 public:
  // `config` must have passed check_config().
  explicit Core(const EngineConfig& config, const BackendFactory& make_backend = {});

  // A runtime brings its own device, and plans the models that were read.
  using Planning = std::function<Plan(ModelSet& models, Device& device)>;
  Core(const EngineConfig& config, std::shared_ptr<Device> device, const Planning& planning);
  static Engine engine_of(std::unique_ptr<Core> core) { return Engine(std::move(core)); }

  // An engine on a back end of the caller's, for tests and benchmarks.
  static Engine engine_on(const EngineConfig& config, const BackendFactory& make_backend) {
    return Engine(std::make_unique<Core>(config, make_backend));
  }

  static const Core& of(const Engine& engine) { return *engine.core_; }
  static Core& of(Engine& engine) { return *engine.core_; }

  // What the memory plan leaves for requests. Until the next call, the engine has a ledger of this
  // size to itself.
  std::int64_t request_bytes() const { return plan_.request_bytes; }
  // The engine must have had no request yet.
  void share_ledger(std::shared_ptr<MemoryLedger> ledger) { ledger_ = std::move(ledger); }

  // Throws what add_request() would for its values.
  RequestImages check(const Request& request) const;
  void add_request(Request request);
  void add_embedding_request(EmbeddingRequest request);
  void abort_request(RequestId id);
  std::vector<RequestOutput> step();
  bool has_work() const;
  std::string failure() const;
  EngineStats stats() const;

  // Compiles a constraint ahead of time. While the result is held, add_request() finds it cached.
  std::shared_ptr<const grammar::Grammar> prepare(const Constraint& constraint) const {
    return compiler_.compile(constraint);
  }

  // These four throw a RequestError if the engine has no model of that kind.
  void check_generates() const;
  const Embedder& embedder() const;  // It may be a reranker.
  EmbeddingText embedding_text(const std::optional<std::string>& prompt_name = {}) const;
  const PairEncoder& pair_encoder() const;

  bool auto_truncates() const { return auto_truncates_; }
  const TextProcessor& processor() const { return processor_; }
  // An adapter may have its own chat template and end ids. An unknown name is a RequestError.
  const TextProcessor& processor(std::string_view adapter) const {
    return adapters_.processor(adapters_.number_of(adapter));
  }
  const MemoryPlan& memory_plan() const { return plan_.memory; }
  const std::vector<std::string>& adapter_names() const { return adapters_.names(); }
  const Device& device() const { return device_; }
  const ModelSet& models() const { return models_; }
  const program::Program& program() const { return models_.served().program; }

 private:
  Plan claimed_plan(const Planning& planning);
  void claim(RequestId id);
  void take_inbox();
  bool is_idle() const;
  void wake_step();
  std::vector<RequestOutput> fail_all(const EngineFailure& failure);
  std::vector<RequestOutput> step_one_model();
  void update_stats();

  std::shared_ptr<Device> device_owner_;  // Other engines may own it too.
  Device& device_;
  MemoryClaim memory_claim_;
  ModelSet models_;
  std::vector<formats::hub::UseMark> use_marks_;
  Plan plan_;
  std::shared_ptr<MemoryLedger> ledger_;
  int context_tokens_;
  TextProcessor processor_;
  NamedAdapters adapters_;
  std::optional<Loop> loop_;  // At least one of these two is there.
  std::optional<Embedder> embedder_;
  bool embedded_last_ = false;
  bool auto_truncates_ = false;

  mutable std::mutex mutex_;      // Guards the rest, and is never held while the model runs.
  std::condition_variable news_;  // Wakes a step that waits only for grammars.
  // Requests stay here while their grammars wait for memory.
  std::vector<std::unique_ptr<RequestState>> arrivals_;
  std::vector<Embedder::Input> arrived_inputs_;
  std::vector<RequestId> aborts_;
  std::unordered_set<RequestId> unfinished_;
  EngineStats stats_;  // Sums those of the loop and the embedder.
  std::string failure_;
  bool has_chores_ = false;

  mutable grammar::Compiler compiler_;  // It has its own lock. Its thread ends before all else.
};

}  // namespace plait::engine
