// The engine's step for a generating model: plan, execute, sample, commit. Only one thread at a
// time may use it.
#pragma once
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "engine/device/device.h"
#include "engine/disk_cache/disk_cache.h"
#include "engine/loop/logit_reader.h"
#include "engine/loop/masker.h"
#include "engine/loop/request_state.h"
#include "engine/plan/planner.h"
#include "engine/vision/pipeline.h"
#include "plait/engine.h"
#include "scheduler/scheduler.h"
#include "speculation/speculator.h"

namespace plait::engine {

class Loop {
 public:
  // Loads the weights. The device must outlive the loop.
  Loop(const EngineConfig& config, const ModelSet& models, const Plan& plan,
       const TextProcessor& processor, Device& device);
  ~Loop();  // Saves to disk what is not there yet.
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;

  void add(std::unique_ptr<RequestState> state);
  void abort(RequestId id);  // Does nothing if it has finished.
  bool idle() const { return scheduler_->idle(); }
  // If so, step() has work even while the loop is idle.
  bool has_chores() const {
    return (disk_cache_ && disk_cache_->is_saving()) || (images_ && images_->has_work());
  }
  // Decoding images is charged to the ledger. After an EngineFailure, it may not be called again.
  std::vector<RequestOutput> step(const std::shared_ptr<MemoryLedger>& ledger);
  EngineStats stats() const;

 private:
  void load_tower(const ModelSpec& model, Device& device);
  void start_speculating(const EngineConfig& config, const Plan& plan,
                         std::unique_ptr<speculation::Drafter> drafter);
  void run_step();
  void list_logits_rows(const scheduler::Step& step);
  void commit(const scheduler::Step& step);
  void commit_sample(const scheduler::SampleRows& sampled, std::span<LogitsRow> logits_rows,
                     Clock::time_point now);
  void fail_to_sample(scheduler::SampleId sample, const LogitsRow& row);
  void fail_on_bad_logits(scheduler::RequestId request);
  std::vector<RequestOutput> restart_after(const std::exception& fault);
  std::vector<RequestOutput> take_outputs();

  RequestState& state_of(scheduler::RequestId request) const { return *requests_.at(request); }

  backend::Capacity capacity_;
  program::CacheLayout layout_;
  scheduler::Limits limits_;
  std::unique_ptr<backend::Executor> executor_;
  LogitReader reader_;
  Masker masker_;  // The requests are declared later, since it must outlive them.
  double last_step_seconds_ = 0;
  std::optional<scheduler::Scheduler> scheduler_;  // It is replaced after a failed step.
  std::unique_ptr<speculation::Speculator> speculator_;
  std::optional<DiskCache> disk_cache_;
  std::optional<ImagePipeline> images_;
  EngineStats before_restart_;

  std::unordered_map<scheduler::RequestId, std::unique_ptr<RequestState>> requests_;
  std::unordered_map<RequestId, scheduler::RequestId> scheduled_as_;

  // These describe the step under way.
  std::vector<LogitsRow> logits_rows_;                // Scored rows come before sampled ones.
  std::vector<std::vector<TokenId>> branch_answers_;  // The histories of branches' rows.
  std::vector<scheduler::RequestId> touched_;         // These may have output, and may repeat.
};

}  // namespace plait::engine
