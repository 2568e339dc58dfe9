// Planning, loading and unloading, each away from the threads that serve requests and run steps.
#include <utility>

#include "base/error.h"
#include "base/heap.h"
#include "base/log.h"
#include "base/progress.h"
#include "engine/core.h"
#include "engine/load/untying.h"
#include "engine/load/weights.h"
#include "engine/runtime/several_models.h"
#include "formats/converted/manifest.h"
#include "formats/hub/settings.h"

namespace plait::engine {
namespace {

// Every request that waited gets the result, so it must not be taken for a fault of theirs.
std::exception_ptr load_error(const std::string& name, const std::exception& fault) {
  const std::string message = fmt::format("{} cannot be loaded. {}", name, fault.what());
  log::error("{}", message);
  const auto* refusal = dynamic_cast<const RequestError*>(&fault);
  if (refusal != nullptr && refusal->code() == kModelNotFound) {
    return std::make_exception_ptr(RequestError("model", message, kModelNotFound));
  }
  return std::make_exception_ptr(Error(message));
}

bool is_loss_of_device(const std::exception& fault) {
  return dynamic_cast<const EngineFailure*>(&fault) != nullptr &&
         dynamic_cast<const formats::converted::WeightsOverwritten*>(&fault) == nullptr;
}

// Gives the model's repository.
std::string find_on_hub(const std::string& model) {
  try {
    const formats::ModelFiles files(model);
    formats::read_model_config(files);
    return files.repository();
  } catch (const Error& error) {
    throw RequestError("model", error.what(), kModelNotFound);
  }
}

}  // namespace

// Nothing gives way for a model until it is on this machine and is known to fit.
Recipe SeveralModels::plan_on_demand(const ModelOptions& options, bool must_pull) const {
  const formats::hub::OfflineScope offline(!allows_pull_);
  const formats::hub::UseMark mark(must_pull ? find_on_hub(options.shared.model) : "");
  if (must_pull) {
    start_again_if_untied([&] {
      const PlannedModel fitting(options, *device_, budget_);
      for (const ModelSpec& each : fitting.models()) open_weights(each);
    });
  }
  PlannedModel model(options, *device_, budget_);  // The weights may say more than the config did.
  model.check_local_weights();
  drop_heads_in_the_way({&model, &model}, capacity_);
  // The loaded models may fill all other memory, so the tokenizer is read only if requests have
  // room to spare.
  constexpr size_t kReadingBytesPerId = 1024;
  MemoryCharge reading(ledger, MemoryUse::preparation);
  const bool reads_tokenizer =
      reading.try_resize(model.models().served().hparams.vocabulary * kReadingBytesPerId);
  return model.recipe(cache_on_demand(model.range(), capacity_), reads_tokenizer);
}

void SeveralModels::plan(const EntryRef& entry, bool must_pull) {
  std::optional<Recipe> recipe;
  std::exception_ptr error;
  try {
    const InterruptScope scope(is_stopping_);
    recipe = plan_on_demand(entry->options, must_pull);
  } catch (const std::exception& fault) {
    if (!is_stopping_) error = load_error(entry->options.name, fault);
  }
  release_free_memory();

  const std::lock_guard lock(mutex_);
  entry->is_being_planned = false;
  if (recipe) define(*entry, std::move(*recipe));
  if (!entry->recipe && !entry->is_named) entries_.erase(entry->id);
  for (auto next = waiting_.begin(); next != waiting_.end();) {
    QueuedLease& request = *(next++)->second;
    if (request.entry != entry) continue;
    error ? end_wait(request, QueuedLease::Stage::over, error) : enqueue(request);
  }
  carry_out_decisions();
}

void SeveralModels::define(Entry& entry, Recipe recipe) {
  residency_->define(entry.id, recipe.bytes, entry.is_named ? kForever : keep_alive_);
  entry.recipe = std::move(recipe);
  entry.is_stale = false;
}

void SeveralModels::carry_out_decisions() {
  if (is_stopping_) return;
  const Residency::Actions actions = residency_->decide(now());
  for (const Residency::Ticket ticket : actions.grants) {
    end_wait(*waiting_.at(ticket), QueuedLease::Stage::holding);
  }
  for (const Residency::ModelId id : actions.loads) {
    const EntryRef& entry = entries_.at(id);
    entry->is_being_loaded = true;
    entry->is_interrupted = false;
    loads_->push([this, entry] { load(entry); });
  }
  for (const Residency::ModelId id : actions.unloads) {
    const EntryRef& entry = entries_.at(id);
    entry->is_interrupted = true;
    if (!entry->is_being_loaded) unloads_->push([this, entry] { finish_unload(entry); });
  }
  if (residency_->next_expiry() < timer_due_) expiry_changed_.notify_one();
}

// The recipe does not change while the model's memory is taken, so it is read without the lock.
void SeveralModels::load(const EntryRef& entry) {
  const std::string& name = entry->options.name;
  const double start = now();
  std::unique_ptr<Engine> loaded;
  std::exception_ptr error;
  std::string lost;
  try {
    const InterruptScope scope(entry->is_interrupted);
    const formats::hub::OfflineScope offline(!allows_pull_);
    throw_if_interrupted();
    loaded = std::make_unique<Engine>(load_engine(*entry->recipe, device_, ledger));
    log::info("Loaded {} in {:.2f} s.", name, now() - start);
  } catch (const std::exception& fault) {
    if (!entry->is_interrupted) error = load_error(name, fault);
    if (is_loss_of_device(fault)) lost = fault.what();
  }
  release_free_memory();

  std::unique_lock lock(mutex_);
  entry->is_being_loaded = false;
  entry->engine = std::move(loaded);
  if (!lost.empty()) failure_ = "The engine failed: " + lost;
  if (is_stopping_) return;
  if (entry->is_interrupted) {
    lock.unlock();
    return finish_unload(entry);
  }
  if (error) {
    entry->is_stale = true;
    for (const Residency::Ticket ticket : residency_->on_load_failed(entry->id)) {
      end_wait(*waiting_.at(ticket), QueuedLease::Stage::over, error);
    }
  } else {
    const Core& core = Core::of(*entry->engine);
    entry->recipe->facts = facts_of(core.models().served(), core.memory_plan(), &core.processor());
    ++entry->loads;
    residency_->on_loaded(entry->id, now());
  }
  carry_out_decisions();
}

void SeveralModels::finish_unload(const EntryRef& entry) {
  std::unique_lock lock(mutex_);
  std::unique_ptr<Runner> stepping = std::move(entry->runner);
  lock.unlock();
  stepping.reset();  // The step of a request that was cancelled may still be under way.

  lock.lock();
  std::unique_ptr<Engine> unloaded = std::move(entry->engine);
  if (unloaded) {
    EngineStats last = unloaded->stats();
    last.requests_running = last.requests_waiting = last.kv_pages = last.kv_pages_in_use = 0;
    add_stats(entry->earlier_totals, last);
  }
  lock.unlock();
  unloaded.reset();
  release_free_memory();
  log::info("Unloaded {}.", entry->options.name);

  lock.lock();
  residency_->on_unloaded(entry->id);
  carry_out_decisions();
}

void SeveralModels::keep_time() {
  constexpr double kLongestSleep = 24 * 3600;  // A far longer one would overflow the clock.
  std::unique_lock lock(mutex_);
  while (!is_stopping_) {
    carry_out_decisions();
    timer_due_ = residency_->next_expiry();
    expiry_changed_.wait_for(
        lock, std::chrono::duration<double>(std::min(timer_due_ - now(), kLongestSleep)));
  }
}

}  // namespace plait::engine
