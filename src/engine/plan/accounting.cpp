#include "engine/plan/accounting.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "engine/load/drafting.h"
#include "engine/options.h"
#include "formats/weights.h"
#include "grammar/compiler.h"
#include "kv/sizing.h"
#include "program/cut.h"
#include "sampling/sampler.h"

namespace plait::engine {
namespace {

constexpr int kPickedRows = 32;

// A recurrent state is as large as the keys and values of a few thousand tokens, so the number of
// states follows the size of the pool.
constexpr int kPoolTokensPerState = 1024;

// The allowance for all that is not a back end's.
constexpr std::int64_t kCodeBytes = 24 * kMiB;     // With libraries and their own data.
constexpr std::int64_t kRequestBytes = 16 * kMiB;  // Connections, the queue and unsent replies.
constexpr std::int64_t kTokenizerBytesPerId = 96;
constexpr std::int64_t kThreadBytes = 256 * kKiB;  // Stack and allocator arena.
constexpr std::int64_t kSequenceBytes = 16 * kKiB;
constexpr std::int64_t kTensorBookkeepingBytes = kKiB;  // A mixture has tens of thousands.
constexpr std::int64_t kPageBookkeepingBytes = 512;     // The prefix index, tables and token lists.

int default_sequences(Mode mode) {
  return mode == Mode::interactive ? 1 : mode == Mode::local ? 32 : 256;
}

// Beyond one for each sequence: for snapshots, and for drafts that cross into the next block.
int spare_states(int sequences, int pool_tokens) {
  return std::clamp(pool_tokens / kPoolTokensPerState, 1, 3 + sequences / 4);
}

backend::CacheType cache_type(const EngineConfig& config, const ModelSpec& model) {
  using enum backend::CacheType;
  if (!config.kv_cache_dtype || model.is_baseline) {
    return model.quantization == Quantization::f32 ? f32 : f16;
  }
  if (config.kv_cache_dtype == KvCacheDtype::q8) return q8;
  return config.kv_cache_dtype == KvCacheDtype::f32 ? f32 : f16;
}

void add_terms(MemoryPlan::Place& to, const MemoryPlan::Place& more) {
  to.weights_bytes += more.weights_bytes;
  to.kv_cache_bytes += more.kv_cache_bytes;
  to.buffers_bytes += more.buffers_bytes;
  to.runtime_bytes += more.runtime_bytes;
  to.total_bytes = to.weights_bytes + to.kv_cache_bytes + to.buffers_bytes + to.runtime_bytes;
}

}  // namespace

PlanSums::PlanSums(const EngineConfig& config, std::span<const ModelSpec> models,
                   const Device& device, const Budget& budget, Plan beside)
    : config_(config),
      models_(models),
      device_(device),
      places_(device.places(budget)),
      beside_(std::move(beside)),
      layers_(program::count_layers(models[0].program)),
      context_(config.context_window_size.value_or(
          std::min(models[0].hparams.max_context, kMaxPoolTokens))),
      sequences_(config.max_num_sequence.value_or(default_sequences(config.mode))) {}

int PlanSums::sequences_for(int pool_tokens) const {
  const bool has_states = std::ranges::any_of(
      models_, [](const ModelSpec& model) { return model.program.cache.is_recurrent(); });
  if (!has_states) return sequences_;
  return std::clamp(pool_tokens / std::min(context_, kPoolTokensPerState), 1, sequences_);
}

Plan PlanSums::plan(int step_tokens, int pool_tokens) const {
  Plan plan;
  MemoryPlan& memory = plan.memory;
  memory.places = empty_places();
  memory.kv_cache_tokens = pool_tokens;
  memory.prefill_chunk_size = config_.prefill_chunk_size.value_or(
      std::max(std::min(step_tokens, pool_tokens), config_.max_num_sequence.value_or(1)));
  memory.max_num_sequence =
      config_.max_num_sequence.value_or(std::min(sequences_for(pool_tokens), step_tokens));
  const int running = std::min(memory.max_num_sequence, memory.prefill_chunk_size);
  const int picked_rows = std::min({kPickedRows, step_tokens / 4, memory.prefill_chunk_size});
  plan.samplers = std::min(device_.threads(), picked_rows);

  for (const ModelSpec& model : models_) {
    plan.capacities.push_back(
        {memory.prefill_chunk_size, picked_rows,
         kv::pool_pages(model.program.cache, pool_tokens, memory.max_num_sequence,
                        memory.prefill_chunk_size),
         cache_type(config_, model),
         model.program.cache.is_recurrent() ? running + spare_states(running, pool_tokens) : 0});
  }
  memory.max_single_sequence_length =
      kv::longest_sequence(models_[0].program.cache, plan.capacities[0].pages, context_);
  memory.context_window_size =
      config_.context_window_size.value_or(memory.max_single_sequence_length);
  for (size_t index = 0; index < models_.size(); ++index) {
    // A drafter may run ahead of the longest sequence.
    plan.capacities[index].context_tokens =
        memory.max_single_sequence_length + (index > 0 ? kMaxDrafts : 0);
    plan.capacities[index].segments = running;
    add_model(index, plan);
  }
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

std::vector<MemoryPlan::Place> PlanSums::empty_places() const {
  const int cpu_layers = std::min(models_[0].program.cpu_layers, layers_);
  std::vector<MemoryPlan::Place> places;
  for (const Place& place : places_) {
    if (place.is_gpu()) places.back().layers = cpu_layers;
    places.push_back({place.device, place.rank, place.is_gpu() ? layers_ - cpu_layers : layers_,
                      place.is_shared, place.budget.bytes});
  }
  return places;
}

void PlanSums::add_model(size_t index, Plan& plan) const {
  const ModelSpec& model = models_[index];
  const backend::Capacity& capacity = plan.capacities[index];
  const auto footprints = device_.backend().footprints(model.program, capacity);
  PLAIT_CHECK(footprints.size() == places_.size());
  MemoryPlan::Place whole;
  for (size_t place = 0; place < places_.size(); ++place) {
    const backend::Footprint& footprint = footprints[place];
    const MemoryPlan::Place part{
        .weights_bytes = model.borrows_weights ? 0 : footprint.weights_bytes,
        .kv_cache_bytes = capacity.pages * footprint.page_bytes +
                          capacity.states * footprint.state_bytes +
                          (place == 0 ? feature_bytes(model, plan.capacities[0]) : 0),
        .buffers_bytes = footprint.buffers_bytes + footprint.staging_bytes};
    add_terms(plan.memory.places[place], part);
    add_terms(whole, part);
    plan.passes_buffer_limit |=
        capacity.pages > footprint.most_pages || capacity.states > footprint.most_states;
  }
  plan.memory.models.push_back({model.files.name(), model.format_name, whole.weights_bytes,
                                whole.kv_cache_bytes, whole.buffers_bytes, capacity.states});
}

void PlanSums::add_embedding_model(Plan& plan) const {
  MemoryPlan& memory = plan.memory;
  plan.capacities.push_back(beside_.capacities[0]);
  memory.models.push_back(beside_.memory.models[0]);
  for (size_t place = 0; place < places_.size(); ++place) {
    MemoryPlan::Place more = beside_.memory.places[place];
    more.runtime_bytes -= code_bytes(place);
    add_terms(memory.places[place], more);
  }
  memory.max_embedding_input = beside_.memory.max_embedding_input;
}

std::int64_t PlanSums::code_bytes(size_t place) const {
  return places_[place].driver_bytes + (places_[place].is_gpu() ? 0 : kCodeBytes);
}

std::int64_t PlanSums::runtime_bytes(const Plan& plan, size_t place) const {
  if (places_[place].is_gpu()) return code_bytes(place);
  std::int64_t loading = 0;
  std::int64_t tensors = 0;
  for (const ModelSpec& model : models_) {
    tensors += std::ssize(model.program.weights);
    loading =
        std::max(loading, device_.threads() * (formats::weight_source_scratch_bytes(model.program) +
                                               model.reader_bytes));
  }
  // Loading is over before the cache and the buffers are first touched.
  loading -= plan.memory.places[place].kv_cache_bytes + plan.memory.places[place].buffers_bytes;
  const std::int64_t always =
      code_bytes(place) + device_.threads() * kThreadBytes + tensors * kTensorBookkeepingBytes;
  if (place > 0) return always + std::max<std::int64_t>(loading, 0);
  return always + models_[0].hparams.vocabulary * kTokenizerBytesPerId +
         std::max(serving_bytes(plan), loading);
}

std::int64_t PlanSums::serving_bytes(const Plan& plan) const {
  std::int64_t bytes =
      kRequestBytes + plan.memory.max_num_sequence * kSequenceBytes +
      plan.samplers * sampling::Sampler::memory_bytes(models_[0].hparams.vocabulary) +
      drafting_bytes(config_, models_, plan.memory);
  if (!models_[0].embedding) {
    bytes += grammar::Compiler::memory_bytes(models_[0].hparams.vocabulary,
                                             plan.memory.max_num_sequence);
  }
  for (const backend::Capacity& capacity : plan.capacities) {
    bytes += capacity.pages * kPageBookkeepingBytes;
  }
  return bytes;
}

// A GPU comes right after the main memory that it may share.
MemoryPlan::Place charged_to(const MemoryPlan& memory, size_t place) {
  MemoryPlan::Place charged = memory.places[place];
  if (place + 1 < memory.places.size() && memory.places[place + 1].is_shared) {
    add_terms(charged, memory.places[place + 1]);
  }
  return charged;
}

std::optional<size_t> overdrawn(const MemoryPlan& memory) {
  for (size_t place = 0; place < memory.places.size(); ++place) {
    if (charged_to(memory, place).total_bytes > memory.places[place].budget_bytes) return place;
  }
  return std::nullopt;
}

}  // namespace plait::engine
