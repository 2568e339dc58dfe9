// Plans the named models together, and loads those that fit.
#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/heap.h"
#include "base/log.h"
#include "base/units.h"
#include "engine/device/sharing.h"
#include "engine/load/preflight.h"
#include "engine/load/untying.h"
#include "engine/load/use_marks.h"
#include "engine/plan/request_memory.h"
#include "engine/runtime/several_models.h"
#include "engine/tools/pull.h"

namespace plait::engine {
namespace {

// A model that cannot be served fails only its own requests. A bad option ends the start.
void noting_failure(const std::string& name, std::exception_ptr& first_failure,
                    const std::function<void()>& work) {
  try {
    work();
  } catch (const UsageError&) {
    throw;
  } catch (const Error& error) {
    log::error("{} cannot be loaded. {}", name, error.what());
    if (!first_failure) first_failure = std::current_exception();
  }
  release_free_memory();
}

}  // namespace

SeveralModels::SeveralModels(const RuntimeConfig& config, std::vector<ModelOptions> named,
                             std::shared_ptr<MemoryLedger> requests)
    : shared_options_(without_first_models_options(config.options)),
      allows_pull_(config.allow_pull),
      is_on_demand_(config.on_demand || config.allow_pull),
      keep_alive_(config.keep_alive_seconds >= 0 ? config.keep_alive_seconds : kForever),
      device_(shared_device(config.options)),
      budget_(unclaimed_budget(config.options, *device_)),
      capacity_(capacity_for_models(*device_, budget_)) {
  ledger = std::move(requests);
  start(std::move(named));
  timer_ = Thread([this] { keep_time(); });
}

// No other thread is at work yet.
void SeveralModels::start(std::vector<ModelOptions> named) {
  std::exception_ptr failure;
  {
    std::map<Entry*, PlannedModel> planned;
    for (ModelOptions& options : named) {
      Entry& entry = *add_entry(std::move(options), "");
      entry.is_named = true;
      noting_failure(entry.options.name, failure, [&] {
        planned.emplace(&entry, start_again_if_untied([&] {
          PlannedModel model(entry.options, *device_, budget_);
          const formats::ModelFiles& files = model.models().served().files;
          // With an adapter merged in and a name of its own, it is another model than the hub's.
          const bool is_derived =
              !model.config().lora.empty() && entry.options.name != model.config().model;
          if (!files.repository().empty() && !is_derived) entry.hub_name = files.name();
          entry.use_marks = mark_as_used(model.models());
          check_text_files(model.config(), model.models());
          check_tensor_names(model.models());
          model.check_local_weights();
          fetch_and_convert(model.config(), model.models());
          return model;
        }));
      });
    }
    divide_memory(planned, failure);
  }
  release_free_memory();

  bool any_works = is_on_demand_;
  for (const auto& [id, entry] : entries_) {
    if (entry->is_stale) continue;
    noting_failure(entry->options.name, failure, [this, &each = *entry] { load_at_start(each); });
    any_works |= !entry->is_stale;
  }
  if (!any_works) std::rethrow_exception(failure);
}

// Requests get a fixed part of the budget. If it followed the models that are loaded, requests that
// wait for a model could hold the memory that it needs.
void SeveralModels::divide_memory(std::map<Entry*, PlannedModel>& planned,
                                  std::exception_ptr& failure) {
  std::vector<Entry*> order;
  std::vector<PlannedModel*> models;
  std::int64_t for_requests =
      std::min(budget_.bytes / 32 - kMinRequestBytes, kMaxSpareRequestBytes);
  const auto sees = [](const auto& each) {
    return each.second.models().served().vision != nullptr;
  };
  if (std::ranges::any_of(planned, sees)) for_requests = std::max(for_requests, kPhotographBytes);
  for (const auto& [id, entry] : entries_) {
    if (!planned.contains(entry.get())) continue;
    order.push_back(entry.get());
    const CacheRange range = models.emplace_back(&planned.at(entry.get()))->range();
    for_requests = std::min(for_requests, capacity_[0] - range.bytes(range.max_tokens)[0]);
  }
  for_requests = std::max<std::int64_t>(for_requests, 0);
  capacity_[0] -= for_requests;
  drop_heads_in_the_way(models, capacity_);
  const std::vector<CacheRange> ranges = ranges_of(models);
  const std::vector<int> sizes = divide_caches(ranges, capacity_);

  // What the named models can never use is for requests too, as it is beside a lone model.
  if (!is_on_demand_ && order.size() == entries_.size()) {
    std::int64_t spare = capacity_[0];
    for (size_t at = 0; at < order.size(); ++at) spare -= ranges[at].bytes(sizes[at])[0];
    spare = std::clamp<std::int64_t>(spare / 8 * 7, 0, kMaxSpareRequestBytes - for_requests);
    capacity_[0] -= spare;
    for_requests += spare;
  }
  budget_.bytes -= for_requests;
  ledger->set_capacity(kMinRequestBytes + for_requests);
  residency_.emplace(capacity_);

  for (size_t at = 0; at < order.size(); ++at) {
    Entry& entry = *order[at];
    noting_failure(entry.options.name, failure, [&] {
      define(entry, models[at]->recipe(sizes[at], /*reads_tokenizer=*/true));
      if (sizes[at] >= ranges[at].context_tokens) return;
      log::warning(
          "{} gets a context of {} tokens, so that the models fit side by side. With a longer "
          "--context-window-size they would take turns.",
          entry.options.name, format_count(entry.recipe->facts.max_tokens));
    });
  }
}

void SeveralModels::load_at_start(Entry& entry) {
  if (!residency_->try_start_load(entry.id)) {
    return log::info("{} does not fit beside the others, so it takes turns with them.",
                     entry.options.name);
  }
  try {
    entry.engine = std::make_unique<Engine>(load_engine(*entry.recipe, device_, ledger));
  } catch (const Error&) {
    entry.is_stale = true;
    residency_->on_load_failed(entry.id);
    throw;
  }
  ++entry.loads;
  residency_->on_loaded(entry.id, now());
}

}  // namespace plait::engine
