#include "engine/runtime/several_models.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/json_writer.h"
#include "formats/hub/inventory.h"

namespace plait::engine {
namespace {

constexpr size_t kMaxNameBytes = 1024;
constexpr double kLongestExpiry = 1e9;  // Seconds beyond it, some 30 years, are for ever.

[[noreturn]] void refuse_name(std::string_view name, std::string_view cure) {
  constexpr size_t kQuotedBytes = 120;
  throw RequestError("model",
                     fmt::format("The model {} was not found. {}",
                                 json_string(name.substr(0, kQuotedBytes)), cure),
                     kModelNotFound);
}

std::exception_ptr closed_error() {
  return std::make_exception_ptr(EngineFailure("The engine is closed."));
}

}  // namespace

// The name is never used as a path. Only the parts of a valid hub name reach the disk, in the
// cache.
SeveralModels::HubModel SeveralModels::look_up(std::string_view name, bool may_pull) const {
  constexpr std::string_view kSeeList = "GET /v1/models lists those served here.";
  const auto is_control = [](unsigned char byte) { return byte < ' ' || byte == 0x7F; };
  std::optional<formats::hub::ModelName> parsed;
  try {
    if (name.size() <= kMaxNameBytes && std::ranges::none_of(name, is_control)) {
      parsed = formats::hub::parse_model_name(name, formats::hub::endpoint_from_environment());
    }
  } catch (const Error& error) {
    refuse_name(name, is_on_demand_ ? error.what() : kSeeList);
  }
  if (!parsed) refuse_name(name, kSeeList);
  HubModel model{parsed->to_string(), parsed->to_link()};
  {
    const std::lock_guard lock(mutex_);
    const EntryRef known = find(model.name, {});
    // The engine knows an adapter by no other spelling, and would answer with the base model.
    if (known && std::ranges::count(known->options.adapters, model.name) > 0) {
      refuse_name(name, kSeeList);
    }
    if (known && known->is_named) return model;
  }
  if (!is_on_demand_) refuse_name(name, kSeeList);
  if (const auto cached = formats::hub::find_cached(*parsed); cached && cached->is_whole) {
    if (cached->is_adapter()) refuse_name(name, "It is an adapter, which --lora-modules serves.");
    return {cached->name.to_string(), cached->name.to_link(), true};
  }
  if (may_pull) return model;
  refuse_name(name, allows_pull_ ? "A request that runs it would download it."
                                 : "It is not on this machine. Download it with `plait pull`, or "
                                   "start the server with --allow-pull.");
}

SeveralModels::EntryRef SeveralModels::find(std::string_view name,
                                            const LeaseOptions& wanted) const {
  const auto first_that = [&](const auto& suits) -> EntryRef {
    for (const auto& [id, entry] : entries_) {
      if (suits(*entry)) return entry;
    }
    return nullptr;
  };
  if (name.empty()) {
    const EntryRef of_kind = first_that([&](const Entry& entry) {
      return entry.is_named && entry.recipe && entry.recipe->facts.generates == wanted.generates &&
             entry.recipe->facts.reranks == wanted.reranks;
    });
    return of_kind ? of_kind : first_that([](const Entry& entry) { return entry.is_named; });
  }
  EntryRef found = first_that([&](const Entry& entry) { return entry.options.name == name; });
  if (found) return found;
  return first_that([&](const Entry& entry) {
    const auto is_asked = [&](const std::string& own) { return is_name_of(name, own); };
    return is_asked(entry.options.name) || entry.hub_name == name ||
           std::ranges::any_of(entry.options.adapters, is_asked);
  });
}

SeveralModels::EntryRef SeveralModels::add_entry(ModelOptions options, std::string hub_name) {
  auto entry = std::make_shared<Entry>();
  entry->id = next_id_++;
  entry->options = std::move(options);
  entry->hub_name = std::move(hub_name);
  return entries_[entry->id] = entry;
}

std::shared_ptr<LeaseState> SeveralModels::request(std::string_view name, LeaseOptions options) {
  std::unique_lock lock(mutex_);
  const auto is_absent = [&](const Entry& entry) {
    return residency_->state(entry.id) == Residency::State::unloaded &&
           residency_->waiting(entry.id) == 0;
  };
  EntryRef entry = find(name, options);
  bool must_pull = allows_pull_ && options.needs_engine;
  // The files of a model that is not in use may have been removed.
  if (!entry || (!entry->is_named && is_absent(*entry))) {
    lock.unlock();
    const HubModel model = look_up(name, must_pull);
    lock.lock();
    entry = find(model.name, {});
    if (!entry) {
      entry = add_entry({.name = model.name, .shared = shared_options_}, model.name);
      entry->options.shared.model = model.link;
    }
    must_pull = must_pull && !model.is_on_disk;
    if (must_pull && !entry->is_named && is_absent(*entry)) entry->is_stale = true;
  }
  if (is_stopping_) std::rethrow_exception(closed_error());

  auto lease = std::make_shared<QueuedLease>();
  lease->name = entry->options.name;
  lease->ticket = next_ticket_++;
  lease->entry = entry;
  std::function<void()> on_ready = std::exchange(options.on_ready, nullptr);
  lease->options = std::move(options);
  waiting_.emplace(lease->ticket, lease.get());
  if (!entry->is_stale) {
    enqueue(*lease);
    carry_out_decisions();
  } else if (!std::exchange(entry->is_being_planned, true)) {
    (must_pull ? pulls_ : plans_)->push([this, entry, must_pull] { plan(entry, must_pull); });
  }
  lease->options.on_ready = std::move(on_ready);
  return lease;
}

void SeveralModels::enqueue(QueuedLease& request) {
  if (!request.options.needs_engine) return end_wait(request, QueuedLease::Stage::over);
  std::optional<double> seconds = request.options.keep_alive_seconds;
  if (seconds && (*seconds < 0 || *seconds > kLongestExpiry)) seconds = kForever;
  request.stage = QueuedLease::Stage::queued;
  residency_->request(request.ticket, request.entry->id, seconds);
}

void SeveralModels::end_wait(QueuedLease& request, QueuedLease::Stage stage,
                             std::exception_ptr failure) {
  waiting_.erase(request.ticket);
  request.stage = stage;
  request.failure = std::move(failure);
  wait_ended_.notify_all();
  if (request.options.on_ready) request.options.on_ready();
}

void SeveralModels::release(LeaseState& lease) {
  auto& request = static_cast<QueuedLease&>(lease);
  const Entry& entry = *request.entry;
  const std::lock_guard lock(mutex_);
  waiting_.erase(request.ticket);
  if (request.stage != QueuedLease::Stage::queued && request.stage != QueuedLease::Stage::holding)
    return;
  // An engine that has failed, as when its file was overwritten, is loaded again for the next.
  if (request.stage == QueuedLease::Stage::holding && !entry.engine->failure().empty()) {
    residency_->retire(entry.id);
  }
  residency_->release(request.ticket, entry.id, now());
  carry_out_decisions();
}

bool SeveralModels::is_waiting(const LeaseState& lease) const {
  const std::lock_guard lock(mutex_);
  return static_cast<const QueuedLease&>(lease).is_waiting();
}

void SeveralModels::wait(const LeaseState& lease) const {
  std::unique_lock lock(mutex_);
  wait_ended_.wait(lock, [&] { return !static_cast<const QueuedLease&>(lease).is_waiting(); });
}

Engine& SeveralModels::engine(const LeaseState& lease) const {
  const auto& request = static_cast<const QueuedLease&>(lease);
  const std::lock_guard lock(mutex_);
  if (request.failure) std::rethrow_exception(request.failure);
  PLAIT_CHECK(request.stage == QueuedLease::Stage::holding);
  return *request.entry->engine;
}

Runner& SeveralModels::runner(const LeaseState& lease) {
  Engine& stepped = engine(lease);
  Entry& entry = *static_cast<const QueuedLease&>(lease).entry;
  const std::lock_guard lock(mutex_);
  if (is_stopping_) std::rethrow_exception(closed_error());
  if (!entry.runner) entry.runner = std::make_unique<Runner>(stepped, sink);
  return *entry.runner;
}

ModelStatus SeveralModels::status(const LeaseState& lease) const {
  const auto& request = static_cast<const QueuedLease&>(lease);
  const std::lock_guard lock(mutex_);
  if (request.failure) std::rethrow_exception(request.failure);
  return status_of(*request.entry);
}

std::optional<std::string> SeveralModels::unload(std::string_view name) {
  std::unique_lock lock(mutex_);
  EntryRef entry = find(name, {});
  if (!entry) {
    lock.unlock();
    const HubModel model = look_up(name, /*may_pull=*/false);
    lock.lock();
    entry = find(model.name, {});
    if (!entry) return model.name;
  }
  residency_->expire(entry->id);
  carry_out_decisions();
  return entry->options.name;
}

ModelStatus SeveralModels::status_of(const Entry& entry) const {
  ModelStatus status{.name = entry.options.name,
                     .created = entry.created,
                     .facts = entry.recipe ? entry.recipe->facts : ModelFacts(),
                     .is_loaded = residency_->state(entry.id) == Residency::State::loaded,
                     .loads = entry.loads,
                     .stats = entry.earlier_totals,
                     .adapters = entry.options.adapters};
  if (entry.engine) add_stats(status.stats, entry.engine->stats());
  status.stats.requests_waiting += residency_->waiting(entry.id);
  const double left = status.is_loaded ? residency_->expiry(entry.id, now()) - now() : kForever;
  if (left <= kLongestExpiry) status.expires = std::time(nullptr) + static_cast<std::time_t>(left);
  return status;
}

std::vector<ModelStatus> SeveralModels::statuses() const {
  std::vector<ModelStatus> all;
  const std::lock_guard lock(mutex_);
  for (const auto& [id, entry] : entries_) {
    if (entry->is_named || entry->recipe) all.push_back(status_of(*entry));
  }
  return all;
}

std::vector<ModelStatus> SeveralModels::catalog() const {
  std::vector<ModelStatus> on_disk = is_on_demand_ ? models_on_disk() : std::vector<ModelStatus>();
  std::vector<ModelStatus> all;
  const std::lock_guard lock(mutex_);
  for (const auto& [id, entry] : entries_) {
    const bool is_on_disk = std::erase_if(on_disk, [&name = entry->hub_name](const auto& model) {
                              return model.name == name;
                            }) > 0;
    ModelStatus status = status_of(*entry);
    if (entry->is_named || is_on_disk || status.is_loaded) all.push_back(std::move(status));
  }
  for (ModelStatus& model : on_disk) all.push_back(std::move(model));
  return all;
}

std::string SeveralModels::failure() const {
  const std::lock_guard lock(mutex_);
  return failure_;
}

void SeveralModels::close() {
  const std::lock_guard lock(mutex_);
  is_stopping_ = true;
  for (const auto& [id, entry] : entries_) entry->is_interrupted = true;
  while (!waiting_.empty()) {
    QueuedLease& request = *waiting_.begin()->second;
    request.options.on_ready = nullptr;
    end_wait(request, QueuedLease::Stage::over, closed_error());
  }
  expiry_changed_.notify_one();
}

void SeveralModels::stop() {
  std::call_once(stopped_, [this] {
    SeveralModels::close();
    timer_ = Thread();
    for (std::optional<WorkQueue>* queue : {&plans_, &pulls_, &loads_, &unloads_}) queue->reset();
    std::vector<std::unique_ptr<Runner>> runners;  // They are joined after the unlock.
    const std::lock_guard lock(mutex_);
    for (const auto& [id, entry] : entries_) runners.push_back(std::move(entry->runner));
  });
}

double SeveralModels::now() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - epoch_).count();
}

}  // namespace plait::engine
