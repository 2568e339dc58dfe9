#include "engine/runtime/recipe.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/log.h"
#include "base/units.h"
#include "engine/core.h"
#include "engine/load/calibration.h"
#include "engine/load/weights.h"
#include "engine/plan/accounting.h"
#include "engine/plan/request_memory.h"

namespace plait::engine {
namespace {

// An integrated GPU's memory counts against main memory too.
PlaceBytes less_the_process(PlaceBytes bytes, const Device& device) {
  const std::vector<Place> places = device.places({});
  for (size_t place = 0; place < places.size(); ++place) {
    const std::int64_t own = process_bytes(places[place], device.threads());
    bytes[place] -= own;
    if (places[place].is_shared) bytes[0] -= own;
  }
  return bytes;
}

PlaceBytes peak_bytes(const Plan& plan, const ModelSet& models, const Device& device,
                      const Budget& budget) {
  PlaceBytes bytes;
  for (size_t place = 0; place < plan.memory.places.size(); ++place) {
    bytes.push_back(charged_to(plan.memory, place).total_bytes);
  }
  bytes = less_the_process(std::move(bytes), device);
  bytes[0] -= photograph_bytes(plan.memory);  // All models share the memory for requests.
  if (const auto& plain = models.served().calibrated_from) {
    const calibration::Effort& effort = calibration::kQuickEffort;
    const std::int64_t needed = calibration_bytes(*plain, effort, effort.tokens, device.threads());
    bytes[0] = std::max(bytes[0], std::min(needed, capacity_for_models(device, budget)[0]));
  }
  return bytes;
}

}  // namespace

PlaceBytes capacity_for_models(const Device& device, const Budget& budget) {
  PlaceBytes bytes;
  for (const Place& place : device.places(budget)) bytes.push_back(place.budget.bytes);
  return less_the_process(std::move(bytes), device);
}

PlannedModel::PlannedModel(const ModelOptions& options, const Device& device, const Budget& budget)
    : device_(&device),
      budget_(budget),
      models_(read_models(options.config(), Purpose::run)),
      config_(options.config_among_others(models_.served())),
      alone_(make_plan_that_fits(config_, Purpose::run, models_, device, budget)) {}

void PlannedModel::check_local_weights() const {
  if (models_.served().files.repository().empty()) open_weights(models_.served());
}

bool PlannedModel::has_default_head() const {
  return models_.find(ModelRole::drafter) != nullptr && !config_.speculative_mode &&
         config_.additional_models.empty();
}

void PlannedModel::drop_default_head() {
  if (!has_default_head()) return;
  config_.speculative_mode = SpeculativeMode::ngram;
  models_ = read_models(config_, Purpose::run);
  alone_ = make_plan_that_fits(config_, Purpose::run, models_, *device_, budget_);
}

Plan PlannedModel::plan_with(int kv_cache_tokens) {
  return with_kv_cache(kv_cache_tokens, alone_, config_, models_, *device_, budget_);
}

// With sliding windows, a cache holds a context that is longer than itself.
int PlannedModel::cache_for_context(int context_tokens) {
  const int essential = std::min(alone_.memory.prefill_chunk_size, alone_.memory.kv_cache_tokens);
  int most = alone_.memory.kv_cache_tokens / kPageTokens;
  for (int least = ceil_div(essential, kPageTokens); least < most;) {
    const int middle = least + (most - least) / 2;
    if (plan_with(middle * kPageTokens).memory.max_single_sequence_length >= context_tokens) {
      most = middle;
    } else {
      least = middle + 1;
    }
  }
  return most * kPageTokens;
}

CacheRange PlannedModel::range() {
  const int own = alone_.memory.kv_cache_tokens;
  CacheRange range{own, own, own, [this](int tokens) {
                     return peak_bytes(plan_with(tokens), models_, *device_, budget_);
                   }};
  if (config_.max_total_sequence_length) return range;
  const int context = alone_.memory.max_single_sequence_length;
  // An embedder's cache is never larger than it needs.
  if (!models_.served().embedding) range.context_tokens = cache_for_context(context);
  const bool may_shrink = !config_.context_window_size && context > kMinSharedContext;
  range.min_tokens = may_shrink ? cache_for_context(kMinSharedContext) : range.context_tokens;
  return range;
}

Recipe PlannedModel::recipe(int kv_cache_tokens, bool reads_tokenizer) {
  const Plan plan = plan_with(kv_cache_tokens);
  std::optional<TextProcessor> processor;
  if (reads_tokenizer) processor.emplace(models_.served(), config_);
  return {config_, budget_, kv_cache_tokens, peak_bytes(plan, models_, *device_, budget_),
          facts_of(models_.served(), plan.memory, processor ? &*processor : nullptr)};
}

std::vector<CacheRange> ranges_of(const std::vector<PlannedModel*>& models) {
  std::vector<CacheRange> ranges;
  ranges.reserve(models.size());
  for (PlannedModel* model : models) ranges.push_back(model->range());
  return ranges;
}

void drop_heads_in_the_way(const std::vector<PlannedModel*>& models, const PlaceBytes& capacity) {
  if (std::ranges::none_of(models, &PlannedModel::has_default_head)) return;
  const auto fit_together = [&](bool with_heads, int CacheRange::*size) {
    PlaceBytes sum(capacity.size());
    for (const PlannedModel* model : models) {
      PlannedModel tried = *model;
      if (!with_heads) tried.drop_default_head();
      const CacheRange range = tried.range();
      add_bytes(sum, range.bytes(range.*size));
    }
    return fits_in(sum, capacity);
  };
  if (fit_together(/*with_heads=*/true, &CacheRange::context_tokens) ||
      !fit_together(/*with_heads=*/false, &CacheRange::min_tokens)) {
    return;
  }
  for (PlannedModel* model : models) {
    if (!model->has_default_head()) continue;
    model->drop_default_head();
    log::info("{} leaves out its MTP head, so that models fit side by side.",
              model->models().served().files.name());
  }
}

Engine load_engine(const Recipe& recipe, std::shared_ptr<Device> device,
                   std::shared_ptr<MemoryLedger> ledger) {
  const auto plan_as_before = [&](ModelSet& models, const Device& used) {
    const Plan alone =
        make_plan_that_fits(recipe.config, Purpose::run, models, used, recipe.budget);
    Plan plan =
        with_kv_cache(recipe.kv_cache_tokens, alone, recipe.config, models, used, recipe.budget);
    if (!fits_in(peak_bytes(plan, models, used, recipe.budget), recipe.bytes)) {
      fail("Its files have changed since its memory was planned. Send the request again.");
    }
    return plan;
  };
  auto core = std::make_unique<Core>(recipe.config, std::move(device), plan_as_before);
  core->share_ledger(std::move(ledger));
  return Core::engine_of(std::move(core));
}

}  // namespace plait::engine
