#include "engine/plan/accounting.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "engine/disk_cache/disk_cache.h"
#include "engine/load/adapters.h"
#include "engine/load/drafting.h"
#include "engine/load/vision.h"
#include "engine/options.h"
#include "engine/plan/request_memory.h"
#include "engine/plan/tower.h"
#include "formats/weights.h"
#include "grammar/compiler.h"
#include "kv/sizing.h"
#include "program/split_experts.h"
#include "program/split_layers.h"
#include "sampling/sampler.h"
#include "scheduler/scheduler.h"
#include "speculation/suffix_statistics.h"

namespace plait::engine {
namespace {

constexpr int kPickedRows = 32;
// A GPU runs the lm_head once for all sequences, since each slice reads it again and costs a wait.
constexpr int kMaxPickedRowsOnGpu = 256;

// A recurrent state is as large as the keys and values of a few thousand tokens, so the number of
// states follows the size of the pool.
constexpr int kPoolTokensPerState = 1024;

constexpr int kUsualTreeWidth = 4;
constexpr int kTreesPerStep = 4;     // A larger batch seldom has rows to spare for branches.
constexpr int kStatesPerBranch = 2;  // The second is for drafts that cross into the next block.

// The allowance for all that is not a back end's.
constexpr std::int64_t kCodeBytes = 24 * kMiB;  // It includes the libraries and their data.
constexpr std::int64_t kTokenizerBytesPerId = 96;
constexpr std::int64_t kThreadBytes = 256 * kKiB;  // Stack and allocator arena.
constexpr std::int64_t kSequenceBytes = 16 * kKiB;
constexpr std::int64_t kTensorBookkeepingBytes = kKiB;  // A mixture has tens of thousands.
constexpr std::int64_t kPageBookkeepingBytes = 512;     // The prefix index, tables and token lists.

int default_sequences(Mode mode) {
  return mode == Mode::interactive ? 1 : mode == Mode::local ? 32 : 256;
}

// Each sequence has one recurrent state. These extra ones hold the prefix cache's snapshots, and
// serve drafts that cross into the next block.
int spare_states(int sequences, int pool_tokens) {
  return std::clamp(pool_tokens / kPoolTokensPerState, 1, 3 + sequences / 4);
}

// A baseline measures what --kv-cache-dtype loses, so that option does not apply to it.
backend::CacheType cache_type(const SizeOptions& sizes, const ModelSpec& model) {
  using enum backend::CacheType;
  if (!sizes.kv_cache_dtype || model.role == ModelRole::baseline) {
    return model.quantization == Quantization::f32 ? f32 : f16;
  }
  if (sizes.kv_cache_dtype == KvCacheDtype::q8) return q8;
  return sizes.kv_cache_dtype == KvCacheDtype::f32 ? f32 : f16;
}

std::int64_t disk_cache_bytes(const ModelGroup& group, const backend::Capacity& capacity,
                              std::span<const backend::Footprint> footprints) {
  std::int64_t page_bytes =
      group.drafter != nullptr ? feature_bytes(*group.drafter, capacity) / capacity.pages : 0;
  std::int64_t state_bytes = 0;
  for (const backend::Footprint& footprint : footprints) {
    page_bytes += footprint.page_bytes;
    state_bytes += footprint.state_bytes;
  }
  return DiskCache::memory_bytes(group.main.program.cache, capacity, page_bytes, state_bytes);
}

void add_terms(MemoryPlan::Place& to, const MemoryPlan::Place& more) {
  to.weights_bytes += more.weights_bytes;
  to.kv_cache_bytes += more.kv_cache_bytes;
  to.buffers_bytes += more.buffers_bytes;
  to.runtime_bytes += more.runtime_bytes;
  to.total_bytes = to.weights_bytes + to.kv_cache_bytes + to.buffers_bytes + to.runtime_bytes;
}

}  // namespace

std::vector<ModelSpec*> ModelGroup::members() const {
  std::vector<ModelSpec*> all = {&main, drafter, baseline};
  std::erase(all, nullptr);
  return all;
}

MemoryAccounting::MemoryAccounting(const ModelGroup& group, const Device& device,
                                   const Budget& budget, Plan beside)
    : group_(group),
      sizes_(group.sizes),
      device_(device),
      places_(device.places(budget)),
      beside_(std::move(beside)),
      layers_(program::count_layers(group.main.program)),
      context_(group.sizes.context_window_size.value_or(
          std::min(group.main.hparams.max_context, kMaxPoolTokens))),
      sequences_(group.sizes.max_num_sequence.value_or(default_sequences(group.sizes.mode))) {}

bool MemoryAccounting::has_states() const {
  return std::ranges::any_of(
      group_.members(), [](const ModelSpec* model) { return model->program.cache.is_recurrent(); });
}

int MemoryAccounting::sequences_for(int pool_tokens) const {
  if (!has_states()) return sequences_;
  return std::clamp(pool_tokens / std::min(context_, kPoolTokensPerState), 1, sequences_);
}

Plan MemoryAccounting::plan(int step_tokens, int pool_tokens) const {
  Plan plan;
  MemoryPlan& memory = plan.memory;
  plan.step_tokens = step_tokens;
  memory.places = empty_places();
  memory.kv_cache_tokens = pool_tokens;
  memory.prefill_chunk_size = sizes_.prefill_chunk_size.value_or(
      std::max(std::min(step_tokens, pool_tokens), sizes_.max_num_sequence.value_or(1)));
  memory.max_num_sequence =
      sizes_.max_num_sequence.value_or(std::min(sequences_for(pool_tokens), step_tokens));
  const int running = std::min(memory.max_num_sequence, memory.prefill_chunk_size);
  // A branch copies a recurrent state, which is too large to do unasked.
  plan.tree_width = sizes_.tree_width.value_or(has_states() ? 1 : kUsualTreeWidth);
  plan.branches = std::min((plan.tree_width - 1) * std::min(running, kTreesPerStep),
                           (memory.prefill_chunk_size - 1) / 2);
  const int states =
      running + spare_states(running, pool_tokens) + kStatesPerBranch * plan.branches;
  const int picked_rows = std::min({kPickedRows, step_tokens / 4, memory.prefill_chunk_size});
  plan.samplers = std::min(device_.threads(), picked_rows);
  const bool samples_on_gpu = group_.main.role == ModelRole::generator && places_.back().is_gpu() &&
                              memory.places.back().layers > 0;
  const int all_rows =
      samples_on_gpu ? std::min({running, kMaxPickedRowsOnGpu, step_tokens / 4}) : 0;

  const VisionSpec* vision = group_.main.vision.get();
  if (vision) size_for_images(*vision, sizes_.max_images.value_or(kDefaultMaxImages), plan);

  for (const ModelSpec* model : group_.members()) {
    const program::CacheLayout& cache = model->program.cache;
    const int rows = scheduler::batch_rows(memory.prefill_chunk_size, memory.max_num_sequence,
                                           model == &group_.main ? plan.min_step : 1);
    plan.capacities[model->role] = {
        .step_tokens = rows,
        .picked_rows = model == group_.drafter ? picked_rows : std::max(picked_rows, all_rows),
        .pages = kv::pool_pages(cache, pool_tokens, memory.max_num_sequence, rows),
        .cache_type = cache_type(sizes_, *model),
        .states = cache.is_recurrent() ? states : 0,
        .segments = running + plan.branches,
        .placement = model->placement,
        .saves_pages = sizes_.has_disk_cache && model == &group_.main};
  }
  memory.max_single_sequence_length = kv::longest_sequence(
      group_.main.program.cache, plan.capacity(group_.main).pages, context_, plan.min_step);
  memory.context_window_size =
      sizes_.context_window_size.value_or(memory.max_single_sequence_length);
  for (const ModelSpec* model : group_.members()) {
    // A drafter may run ahead of the longest sequence.
    plan.capacities[model->role].context_tokens =
        memory.max_single_sequence_length + (model == group_.drafter ? kMaxDrafts : 0);
    add_model(*model, plan);
  }
  if (vision) add_tower(plan);
  for (size_t place = 0; place < places_.size(); ++place) {
    add_terms(memory.places[place], {.runtime_bytes = runtime_bytes(plan, place)});
  }
  if (!beside_.capacities.empty()) add_embedding_model(plan);

  for (const MemoryPlan::Place& place : memory.places) {
    if (!place.is_shared) memory.budget_bytes += place.budget_bytes;
    memory.weights_bytes += place.weights_bytes;
    memory.kv_cache_bytes += place.kv_cache_bytes;
    memory.buffers_bytes += place.buffers_bytes;
    memory.runtime_bytes += place.runtime_bytes;
    memory.total_bytes += place.total_bytes;
  }
  return plan;
}

std::vector<MemoryPlan::Place> MemoryAccounting::empty_places() const {
  const int cpu_layers = std::min(group_.main.placement.cpu_layers, layers_);
  std::vector<MemoryPlan::Place> places;
  for (const Place& place : places_) {
    if (place.is_gpu()) places.back().layers = cpu_layers;
    places.push_back({place.device, place.rank, place.is_gpu() ? layers_ - cpu_layers : layers_,
                      place.is_shared, place.budget.bytes});
    if (!place.is_gpu()) continue;
    places.back().cpu_experts =
        std::min(group_.main.placement.cpu_experts,
                 program::count_routed_layers(group_.main.program, cpu_layers));
  }
  return places;
}

void MemoryAccounting::add_model(const ModelSpec& model, Plan& plan) const {
  const backend::Capacity& capacity = plan.capacity(model);
  const auto footprints = device_.backend().footprints(model.program, capacity);
  PLAIT_CHECK(footprints.size() == places_.size());
  MemoryPlan::Place whole;
  for (size_t place = 0; place < places_.size(); ++place) {
    const backend::Footprint& footprint = footprints[place];
    const MemoryPlan::Place part{
        .weights_bytes = model.borrows_weights ? 0 : footprint.weights_bytes,
        .kv_cache_bytes = capacity.pages * footprint.page_bytes +
                          capacity.states * footprint.state_bytes +
                          (place == 0 ? feature_bytes(model, plan.capacity(group_.main)) : 0),
        .buffers_bytes = footprint.buffers_bytes + footprint.staging_bytes};
    add_terms(plan.memory.places[place], part);
    add_terms(whole, part);
    plan.passes_buffer_limit |=
        capacity.pages > footprint.max_pages || capacity.states > footprint.max_states;
  }
  if (capacity.saves_pages) {
    const MemoryPlan::Place part{.buffers_bytes = disk_cache_bytes(group_, capacity, footprints)};
    add_terms(plan.memory.places[0], part);
    add_terms(whole, part);
  }
  plan.memory.models.push_back({model.files.name(), model.format_name, whole.weights_bytes,
                                whole.kv_cache_bytes, whole.buffers_bytes, capacity.states,
                                model.role, static_cast<int>(model.adapters.size())});
}

void MemoryAccounting::add_tower(Plan& plan) const {
  const VisionSpec& vision = *group_.main.vision;
  const auto footprints = tower_footprints(vision, plan, device_.backend(), sizes_.has_disk_cache);
  MemoryPlan::Place whole;
  for (size_t place = 0; place < footprints.size(); ++place) {
    const MemoryPlan::Place part{.weights_bytes = footprints[place].weights_bytes,
                                 .buffers_bytes = footprints[place].buffers_bytes};
    add_terms(plan.memory.places[place], part);
    add_terms(whole, part);
  }
  plan.memory.models.push_back({.name = "vision tower",
                                .quantization = vision.format_name,
                                .weights_bytes = whole.weights_bytes,
                                .buffers_bytes = whole.buffers_bytes,
                                .role = ModelRole::tower});
}

void MemoryAccounting::add_embedding_model(Plan& plan) const {
  MemoryPlan& memory = plan.memory;
  plan.capacities[ModelRole::embedder] = beside_.capacities.at(ModelRole::embedder);
  memory.models.push_back(*beside_.memory.find(ModelRole::embedder));
  for (size_t place = 0; place < places_.size(); ++place) {
    MemoryPlan::Place more = beside_.memory.places[place];
    more.runtime_bytes -= code_bytes(place);
    add_terms(memory.places[place], more);
  }
  memory.max_embedding_input = beside_.memory.max_embedding_input;
}

std::int64_t MemoryAccounting::code_bytes(size_t place) const {
  return places_[place].driver_bytes + (places_[place].is_gpu() ? 0 : kCodeBytes);
}

std::int64_t MemoryAccounting::runtime_bytes(const Plan& plan, size_t place) const {
  if (places_[place].is_gpu()) return code_bytes(place);
  std::int64_t loading = 0;
  std::int64_t tensors = 0;
  for (const ModelSpec* model : group_.members()) {
    tensors += std::ssize(model->program.weights);
    loading = std::max(
        loading, device_.threads() *
                     (formats::weight_source_scratch_bytes(model->program) + model->reader_bytes));
  }
  if (const VisionSpec* vision = place == 0 ? group_.main.vision.get() : nullptr) {
    for (const program::Program* stage : {&vision->tower.encoder, &vision->tower.projector}) {
      tensors += std::ssize(stage->weights);
      loading = std::max(loading, device_.threads() * formats::weight_source_scratch_bytes(*stage));
    }
  }
  // Loading is over before the cache and the buffers are first touched.
  loading -= plan.memory.places[place].kv_cache_bytes + plan.memory.places[place].buffers_bytes;
  const std::int64_t always =
      code_bytes(place) + device_.threads() * kThreadBytes + tensors * kTensorBookkeepingBytes;
  if (place > 0) return always + std::max<std::int64_t>(loading, 0);
  return always +
         group_.main.hparams.vocabulary * kTokenizerBytesPerId *
             (1 + count_own_text_files(group_.main)) +
         std::max(serving_bytes(plan), loading + photograph_bytes(plan.memory));
}

std::int64_t MemoryAccounting::serving_bytes(const Plan& plan) const {
  std::int64_t bytes =
      reserved_request_bytes(plan.memory) + plan.memory.max_num_sequence * kSequenceBytes +
      plan.samplers * sampling::Sampler::memory_bytes(group_.main.hparams.vocabulary);
  if (sizes_.drafts_by_ngram) {
    bytes += speculation::SuffixStatistics::memory_bytes(
        {plan.memory.max_num_sequence, plan.memory.kv_cache_tokens, sizes_.keeps_answers});
  }
  if (group_.drafter != nullptr) bytes += drafting_bytes(*group_.drafter, group_.main, plan);
  if (sizes_.drafts_by_ngram || group_.drafter != nullptr) {
    bytes += verifying_bytes(group_.main, plan);
  }
  if (group_.main.role == ModelRole::generator) {
    bytes += grammar::Compiler::memory_bytes(group_.main.hparams.vocabulary,
                                             plan.memory.max_num_sequence);
  }
  for (const auto& [role, capacity] : plan.capacities) {
    bytes += capacity.pages * kPageBookkeepingBytes;
  }
  return bytes;
}

std::int64_t process_bytes(const Place& place, int threads) {
  return place.driver_bytes +
         (place.is_gpu() ? 0 : kCodeBytes + threads * kThreadBytes + kMinRequestBytes);
}

// In `places`, a GPU comes right after the main memory of its process.
MemoryPlan::Place charged_to(const MemoryPlan& memory, size_t place) {
  MemoryPlan::Place charged = memory.places[place];
  if (place + 1 < memory.places.size() && memory.places[place + 1].is_shared) {
    add_terms(charged, memory.places[place + 1]);
  }
  return charged;
}

std::optional<size_t> first_over_budget(const MemoryPlan& memory) {
  for (size_t place = 0; place < memory.places.size(); ++place) {
    if (charged_to(memory, place).total_bytes > memory.places[place].budget_bytes) return place;
  }
  return std::nullopt;
}

}  // namespace plait::engine
