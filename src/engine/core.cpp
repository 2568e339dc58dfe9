#include "engine/core.h"

#include "base/error.h"
#include "base/log.h"
#include "engine/drafting.h"
#include "engine/request_checks.h"

namespace plait::engine {
namespace {

// Comes before the weights are fetched, so that whoever dislikes it has not waited for them.
Plan announced(Plan plan, const EngineConfig& config, const Device& device) {
  const MemoryPlan& memory = plan.memory;
  log::info("Memory plan for {}:\n{}", device.backend().description(), describe(memory));
  if (config.max_num_sequence > memory.prefill_chunk_size) {
    log::warning(
        "--max-num-sequence is {}, but each sequence needs a token of every step, so "
        "--prefill-chunk-size lets only {} run at once.",
        memory.max_num_sequence, memory.prefill_chunk_size);
  }
  return plan;
}

}  // namespace

Core::Core(const EngineConfig& config, const BackendFactory& make_backend)
    : device_(config, make_backend),
      models_(for_context(read_models(config, Purpose::run), config.context_window_size)),
      plan_(announced(make_plan(config, models_, device_, host_budget(config)), config, device_)),
      context_tokens_(config.context_window_size.value_or(models_[0].facts.max_context)),
      language_(models_[0], config.chat_template),
      loop_(config, models_, plan_, language_, device_),
      stats_(loop_.stats()) {}

void Core::add_request(Request request) {
  check_request(request, language_, plan_.memory, context_tokens_);
  auto job = std::make_unique<Job>(std::move(request), language_);
  const std::lock_guard lock(mutex_);
  if (!unfinished_.insert(job->id()).second) {
    reject("", "The request id {} is still in use. Choose another.", job->id());
  }
  arrivals_.push_back(std::move(job));
}

void Core::abort_request(RequestId id) {
  const std::lock_guard lock(mutex_);
  if (!unfinished_.contains(id)) return;
  if (std::erase_if(arrivals_, [&](const auto& job) { return job->id() == id; }) > 0) {
    unfinished_.erase(id);
  } else {
    aborts_.push_back(id);
  }
}

std::vector<RequestOutput> Core::step() {
  take_inbox();
  std::vector<RequestOutput> outputs = loop_.step();
  const std::lock_guard lock(mutex_);
  for (const RequestOutput& output : outputs) {
    if (!output.finished) continue;
    unfinished_.erase(output.id);
    std::erase(aborts_, output.id);  // It must not hit the id's next owner.
  }
  stats_ = loop_.stats();
  return outputs;
}

void Core::take_inbox() {
  const std::lock_guard lock(mutex_);
  for (const RequestId id : aborts_) {
    loop_.abort(id);
    unfinished_.erase(id);
  }
  for (std::unique_ptr<Job>& job : arrivals_) loop_.add(std::move(job));
  aborts_.clear();
  arrivals_.clear();
  stats_ = loop_.stats();
}

bool Core::has_work() const {
  const std::lock_guard lock(mutex_);
  return !unfinished_.empty();
}

EngineStats Core::stats() const {
  const std::lock_guard lock(mutex_);
  EngineStats stats = stats_;
  stats.requests_waiting += static_cast<int>(arrivals_.size());
  return stats;
}

}  // namespace plait::engine
