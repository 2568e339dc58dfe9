#include "engine/core.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/platform.h"
#include "base/pool_use.h"
#include "engine/load/preflight.h"
#include "engine/load/use_marks.h"
#include "engine/loop/request_checks.h"
#include "engine/plan/request_memory.h"
#include "engine/ranks/ranks.h"

namespace plait::engine {
namespace {

constexpr std::chrono::milliseconds kMaxWait(20);

// The plan is logged before the weights are fetched, so that a user can stop without waiting.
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

std::shared_ptr<Device> device_for(const EngineConfig& config, const BackendFactory& make_backend) {
  if (!make_backend && config.tensor_parallel_shards == 1) return shared_device(config);
  return std::make_shared<Device>(config, make_backend, leader_local_rank(config));
}

}  // namespace

Core::Core(const EngineConfig& config, const BackendFactory& make_backend)
    : Core(config, device_for(config, make_backend), [&config](ModelSet& models, Device& device) {
        const Budget budget = config.tensor_parallel_shards == 1
                                  ? unclaimed_budget(config, device)
                                  : lead_ranks(config, models, device);
        Plan plan = make_plan_that_fits(config, Purpose::run, models, device, budget);
        give_requests_the_rest(plan);
        return plan;
      }) {}

Core::Core(const EngineConfig& config, std::shared_ptr<Device> device, const Planning& planning)
    : device_owner_(std::move(device)),
      device_(*device_owner_),
      models_(read_models(config, Purpose::run)),
      use_marks_(mark_as_used(models_)),
      plan_(announced(claimed_plan(planning), config, device_)),
      ledger_(std::make_shared<MemoryLedger>(static_cast<size_t>(plan_.request_bytes))),
      context_tokens_(config.context_window_size.value_or(models_.served().hparams.max_context)),
      processor_(models_.served(), config),
      adapters_(config, models_.served(), processor_),
      compiler_(processor_.tokenizer(), processor_.usable_ids(), processor_.defaults().end_ids,
                kHasHelperThreads ? [this] { wake_step(); } : std::function<void()>()) {
  auto_truncates_ = config.auto_truncate;
  const PoolUse loading(device_.pool(), PoolUse::Kind::apart);
  check_tensor_names(models_);
  const bool generates = models_.find(ModelRole::generator) != nullptr;
  if (const ModelSpec* embedder = models_.find(ModelRole::embedder)) {
    embedder_.emplace(*embedder, generates ? TextProcessor(*embedder, {}) : processor_, plan_,
                      device_);
  }
  if (generates) loop_.emplace(config, models_, plan_, processor_, device_);
  update_stats();
}

Plan Core::claimed_plan(const Planning& planning) {
  Plan plan;
  memory_claim_.make(device_, [&] {
    plan = planning(models_, device_);
    return plan.memory;
  });
  return plan;
}

void Core::check_generates() const {
  if (loop_) return;
  if (embedder_->pair_encoder())
    reject("model", "This is a reranker, which cannot generate text. Use /v1/rerank.");
  reject("model",
         "This is an embedding model, which cannot generate text. Use /v1/embeddings, or serve a "
         "chat model and give this one to --embedding-model.");
}

const Embedder& Core::embedder() const {
  if (embedder_) return *embedder_;
  reject("model",
         "This model generates text, and gives no embeddings. Serve an embedding model, alone or "
         "beside this one with --embedding-model.");
}

EmbeddingText Core::embedding_text(const std::optional<std::string>& prompt_name) const {
  if (!embedder().pair_encoder()) return embedder_->text(prompt_name);
  reject("model", "This is a reranker, which gives no embeddings. Use /v1/rerank.");
}

const PairEncoder& Core::pair_encoder() const {
  if (embedder_ && embedder_->pair_encoder()) return *embedder_->pair_encoder();
  reject("model",
         "This model is not a reranker. Serve a cross-encoder or Qwen3-Reranker, alone or beside "
         "it.");
}

void Core::claim(RequestId id) {
  if (!failure_.empty()) throw EngineFailure(failure_);
  if (!unfinished_.insert(id).second) {
    reject("", "The request id {} is still in use. Choose another.", id);
  }
  news_.notify_one();
}

RequestImages Core::check(const Request& request) const {
  check_generates();
  check_request(request, processor(request.config.adapter), plan_.memory, context_tokens_);
  if (!request.images.empty()) adapters_.check_takes_images(request.config.adapter);
  return read_image_spans(request, models_.served(), plan_.memory.max_images, *ledger_);
}

void Core::add_request(Request request) {
  RequestImages images = check(request);
  auto grammar =
      request.config.constraint ? compiler_.compile(*request.config.constraint) : nullptr;
  const int adapter = adapters_.number_of(request.config.adapter);
  auto state = std::make_unique<RequestState>(std::move(request), adapters_.processor(adapter),
                                              std::move(grammar), adapter, std::move(images));
  const std::lock_guard lock(mutex_);
  claim(state->id());
  arrivals_.push_back(std::move(state));
}

void Core::add_embedding_request(EmbeddingRequest request) {
  embedder().check(request);
  const std::lock_guard lock(mutex_);
  claim(request.id);
  arrived_inputs_.push_back({std::move(request)});
}

void Core::abort_request(RequestId id) {
  const std::lock_guard lock(mutex_);
  if (!unfinished_.contains(id)) return;
  if (std::erase_if(arrivals_, [&](const auto& state) { return state->id() == id; }) > 0 ||
      std::erase_if(arrived_inputs_, [&](const auto& input) { return input.request.id == id; }) >
          0) {
    unfinished_.erase(id);
  } else {
    aborts_.push_back(id);
  }
}

std::vector<RequestOutput> Core::step() {
  if (!failure().empty()) return {};
  std::vector<RequestOutput> outputs;
  take_inbox();
  try {
    const PoolUse stepping(device_.pool(), PoolUse::Kind::in_turns);
    outputs = step_one_model();
  } catch (const EngineFailure& failure) {
    return fail_all(failure);
  }
  const std::lock_guard lock(mutex_);
  for (const RequestOutput& output : outputs) {
    if (!output.finished) continue;
    unfinished_.erase(output.id);
    std::erase(aborts_, output.id);  // A late abort must not hit a request that reuses the id.
  }
  update_stats();
  return outputs;
}

// Two models take turns, so that neither's queue holds up the other's.
std::vector<RequestOutput> Core::step_one_model() {
  const bool is_loops_turn = embedded_last_ && loop_ && (!loop_->idle() || loop_->has_chores());
  embedded_last_ = embedder_ && !embedder_->idle() && !is_loops_turn;
  if (embedded_last_) return embedder_->step();
  return loop_ ? loop_->step(ledger_) : std::vector<RequestOutput>();
}

void Core::update_stats() {
  stats_ = loop_ ? loop_->stats() : EngineStats();
  if (embedder_) embedder_->add_to(stats_);
  has_chores_ = loop_ && loop_->has_chores();
}

bool Core::is_idle() const {
  return (!loop_ || loop_->idle()) && (!embedder_ || embedder_->idle());
}

void Core::wake_step() {
  // Taking the lock keeps the call from falling between the step's last look and its sleep.
  const std::lock_guard lock(mutex_);
  news_.notify_one();
}

void Core::take_inbox() {
  if (!kHasHelperThreads) compiler_.compile_waiting();
  std::unique_lock lock(mutex_);
  if (kHasHelperThreads && is_idle()) {
    news_.wait_for(lock, kMaxWait, [&] {
      return arrivals_.empty() || !arrived_inputs_.empty() ||
             std::ranges::any_of(arrivals_, &RequestState::is_ready);
    });
  }
  for (const RequestId id : aborts_) {
    if (loop_) loop_->abort(id);
    if (embedder_) embedder_->abort(id);
    unfinished_.erase(id);
  }
  for (std::unique_ptr<RequestState>& state : arrivals_) {
    if (state->is_ready()) loop_->add(std::move(state));
  }
  for (Embedder::Input& input : arrived_inputs_) embedder_->add(std::move(input));
  aborts_.clear();
  std::erase(arrivals_, nullptr);
  arrived_inputs_.clear();
  update_stats();
}

std::vector<RequestOutput> Core::fail_all(const EngineFailure& failure) {
  log::error("The engine failed, and can serve nothing more: {}", failure.what());
  stop_sharing(device_);
  const std::lock_guard lock(mutex_);
  failure_ = fmt::format("The engine failed: {}", failure.what());
  std::vector<RequestOutput> outputs;
  for (const RequestId id : unfinished_)
    outputs.push_back({.id = id, .finished = true, .error = failure_});
  unfinished_.clear();
  aborts_.clear();
  arrivals_.clear();
  arrived_inputs_.clear();
  stats_.requests_running = stats_.requests_waiting = stats_.kv_pages_in_use = 0;
  return outputs;
}

std::string Core::failure() const {
  const std::lock_guard lock(mutex_);
  return failure_;
}

bool Core::has_work() const {
  const std::lock_guard lock(mutex_);
  return !unfinished_.empty() || (has_chores_ && failure_.empty());
}

EngineStats Core::stats() const {
  const std::lock_guard lock(mutex_);
  EngineStats stats = stats_;
  stats.requests_waiting += static_cast<int>(arrivals_.size() + arrived_inputs_.size());
  return stats;
}

}  // namespace plait::engine
