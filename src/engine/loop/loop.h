// The step: plan, execute, commit. For one thread at a time.
#pragma once
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "engine/device/device.h"
#include "engine/loop/job.h"
#include "engine/loop/logit_reader.h"
#include "engine/plan/planner.h"
#include "plait/engine.h"
#include "scheduler/scheduler.h"
#include "speculation/speculator.h"

namespace plait::engine {

class Loop {
 public:
  // Loads the weights. The device must outlive the loop.
  Loop(const EngineConfig& config, std::span<const ModelSpec> models, const Plan& plan,
       const TextProcessor& processor, Device& device);

  void add(std::unique_ptr<Job> job);
  void abort(RequestId id);  // Does nothing if it has finished.
  bool idle() const { return scheduler_->idle(); }
  std::vector<RequestOutput> step();  // After an EngineFailure, it may not be called again.
  EngineStats stats() const;

 private:
  void run_step();
  void list_readings(const scheduler::Step& step);
  void mask_readings(const scheduler::Step& step);
  void commit(const scheduler::Step& step);
  void commit_draw(const scheduler::Draw& draw, std::span<Reading> readings, Clock::time_point now);
  void fail_to_draw(scheduler::SampleId sample, const Reading& reading);
  void fail_on_bad_logits(scheduler::RequestId request);
  std::vector<RequestOutput> restart_after(const std::exception& fault);
  std::vector<RequestOutput> take_outputs();

  Job& job(scheduler::RequestId request) const { return *jobs_.at(request); }

  backend::Capacity capacity_;
  program::CacheLayout layout_;
  scheduler::Limits limits_;
  std::unique_ptr<backend::Executor> executor_;
  LogitReader reader_;
  size_t mask_words_;
  std::optional<scheduler::Scheduler> scheduler_;  // Replaced after a fault.
  std::optional<speculation::Speculator> speculator_;
  EngineStats before_restart_;

  std::unordered_map<scheduler::RequestId, std::unique_ptr<Job>> jobs_;
  std::unordered_map<RequestId, scheduler::RequestId> scheduled_as_;

  // For the step under way.
  std::vector<Reading> readings_;              // Those of its scores, then those of its draws.
  std::vector<std::uint32_t> masks_;           // Of the readings that are constrained.
  std::vector<scheduler::RequestId> touched_;  // May have output. May repeat.
};

}  // namespace plait::engine
