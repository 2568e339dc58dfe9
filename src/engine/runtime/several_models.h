// The host of several models. several_models.cpp has the leases and the names, startup.cpp divides
// the memory, and loading.cpp has the work that is done on other threads.
#pragma once
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <map>
#include <mutex>
#include <optional>

#include "base/work_queue.h"
#include "engine/runtime/model_host.h"
#include "engine/runtime/recipe.h"
#include "engine/runtime/residency.h"
#include "formats/hub/use_mark.h"

namespace plait::engine {

class SeveralModels final : public ModelHost {
 public:
  SeveralModels(const RuntimeConfig& config, std::vector<ModelOptions> named,
                std::shared_ptr<MemoryLedger> requests);
  ~SeveralModels() override { SeveralModels::stop(); }

  std::shared_ptr<LeaseState> request(std::string_view name, LeaseOptions options) override;
  void release(LeaseState& lease) override;
  bool is_waiting(const LeaseState& lease) const override;
  void wait(const LeaseState& lease) const override;
  Engine& engine(const LeaseState& lease) const override;
  Runner& runner(const LeaseState& lease) override;
  ModelStatus status(const LeaseState& lease) const override;

  std::optional<std::string> unload(std::string_view name) override;
  std::vector<ModelStatus> statuses() const override;
  std::vector<ModelStatus> catalog() const override;
  bool is_on_demand() const override { return is_on_demand_; }
  std::string failure() const override;
  void close() override;
  void stop() override;

 private:
  struct Entry {
    Residency::ModelId id = 0;
    ModelOptions options;
    std::string hub_name;  // Its shortest spelling, if it is from the hub.
    bool is_named = false;
    std::time_t created = std::time(nullptr);
    std::vector<formats::hub::UseMark> use_marks;  // A named model has them even while unloaded.

    std::optional<Recipe> recipe;
    bool is_stale = true;  // It must be planned before it is loaded.
    bool is_being_planned = false;
    bool is_being_loaded = false;
    std::atomic<bool> is_interrupted = false;
    std::unique_ptr<Engine> engine;
    std::unique_ptr<Runner> runner;
    EngineStats earlier_totals;
    std::int64_t loads = 0;
  };
  using EntryRef = std::shared_ptr<Entry>;

  struct QueuedLease : LeaseState {
    // The residency knows those that are queued or holding.
    enum class Stage { planning, queued, holding, over };

    Residency::Ticket ticket = 0;
    EntryRef entry;
    LeaseOptions options;
    Stage stage = Stage::planning;
    std::exception_ptr failure;

    bool is_waiting() const { return stage == Stage::planning || stage == Stage::queued; }
  };

  // A name from a request, as it stands for a model in the Hugging Face cache or on the hub.
  struct HubModel {
    std::string name;
    std::string link;
    bool is_on_disk = false;
  };

  void start(std::vector<ModelOptions> named);
  void divide_memory(std::map<Entry*, PlannedModel>& planned, std::exception_ptr& failure);
  void load_at_start(Entry& entry);

  // These take no lock, since they read the disk, or take their own.
  HubModel look_up(std::string_view name, bool may_pull) const;
  void plan(const EntryRef& entry, bool must_pull);
  Recipe plan_on_demand(const ModelOptions& options, bool must_pull) const;
  void load(const EntryRef& entry);
  void finish_unload(const EntryRef& entry);
  void keep_time();

  // The rest need the lock.
  EntryRef add_entry(ModelOptions options, std::string hub_name);
  EntryRef find(std::string_view name, const LeaseOptions& wanted) const;
  void define(Entry& entry, Recipe recipe);
  void enqueue(QueuedLease& request);
  void end_wait(QueuedLease& request, QueuedLease::Stage stage,
                std::exception_ptr failure = nullptr);
  void carry_out_decisions();
  ModelStatus status_of(const Entry& entry) const;
  double now() const;

  const EngineConfig shared_options_;  // A model that is loaded on demand gets these.
  const bool allows_pull_;
  const bool is_on_demand_;
  const double keep_alive_;
  const std::chrono::steady_clock::time_point epoch_ = std::chrono::steady_clock::now();
  const std::shared_ptr<Device> device_;
  Budget budget_;  // Once the start is over, it lacks what requests may take beyond their reserve.
  PlaceBytes capacity_;
  std::atomic<bool> is_stopping_ = false;

  mutable std::mutex mutex_;  // It guards the rest, the entries and the requests.
  mutable std::condition_variable wait_ended_;
  std::condition_variable expiry_changed_;
  std::optional<Residency> residency_;
  std::map<Residency::ModelId, EntryRef> entries_;
  Residency::ModelId next_id_ = 0;
  std::map<Residency::Ticket, QueuedLease*> waiting_;
  Residency::Ticket next_ticket_ = 0;
  double timer_due_ = kForever;
  std::string failure_;

  // A long download or conversion must not hold up a model that is ready.
  std::once_flag stopped_;
  std::optional<WorkQueue> plans_{std::in_place};
  std::optional<WorkQueue> pulls_{std::in_place, 2};
  std::optional<WorkQueue> loads_{std::in_place, 3};
  std::optional<WorkQueue> unloads_{std::in_place};
  Thread timer_;
};

}  // namespace plait::engine
