#include "engine/planner.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/units.h"
#include "engine/drafting.h"
#include "engine/embedding_sizes.h"
#include "engine/options.h"
#include "formats/weights.h"
#include "kv/sizing.h"
#include "sampling/sampler.h"

namespace plait::engine {
namespace {

constexpr int kLeastStepTokens = 16;  // Smaller steps make prefill crawl.
constexpr int kPickedRows = 32;

constexpr int kLeastPoolTokens = 256;       // A refusal is more use than a smaller pool.
constexpr int kEssentialPoolTokens = 4096;  // Up to here, the pool may take all that is left.
constexpr int kLocalLeastTokens = 8192;
constexpr int kLocalMostTokens = 32768;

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
  if (!config.kv_cache_dtype || model.is_yardstick) {
    return model.quantization == Quantization::f32 ? f32 : f16;
  }
  if (config.kv_cache_dtype == KvCacheDtype::q8) return q8;
  return config.kv_cache_dtype == KvCacheDtype::f32 ? f32 : f16;
}

// The largest whole number of pages, from `least` to `most` tokens, for which `holds` does; it must
// hold up to some size and then no more. `least` if it never holds.
template <class Condition>
int most_tokens(int least, int most, Condition holds) {
  while (least < most) {
    const int middle = round_up(least + (most - least) / 2 + 1, kPageTokens);
    if (holds(middle)) {
      least = middle;
    } else {
      most = middle - kPageTokens;
    }
  }
  return least;
}

class Planner {
 public:
  // `beside` is an embedding model's plan, which the result includes.
  Planner(const EngineConfig& config, std::span<const ModelSpec> models, const Device& device,
          const Budget& budget, Plan beside = {})
      : config_(config),
        models_(models),
        device_(device),
        budget_(budget),
        beside_(std::move(beside)),
        context_(config.context_window_size.value_or(
            std::min(models[0].facts.max_context, kMostPoolTokens))),
        sequences_(config.max_num_sequence.value_or(default_sequences(config.mode))) {}

  Plan plan() const {
    if (context_ > models_[0].facts.max_context) {
      fail(
          "--context-window-size is {}, but {} was made for at most {} tokens. Lower it, or leave "
          "it out.",
          format_count(context_), models_[0].files.name(),
          format_count(models_[0].facts.max_context));
    }
    const int wanted = wanted_pool_tokens();
    // Buffers give way for as long as that makes a real difference to a pool that is too small.
    for (int step_tokens = kStepTokens;; step_tokens /= 2) {
      const int least = least_pool_tokens(step_tokens, wanted);
      const int tokens = most_tokens(
          least, wanted, [&](int size) { return mode_allows(sum(step_tokens, size).memory); });
      Plan plan = sum(step_tokens, tokens);
      const MemoryPlan& memory = plan.memory;
      const bool fits = memory.total_bytes <= budget_.bytes;
      const bool is_last = step_tokens == kLeastStepTokens;
      if (fits && (is_last || tokens >= std::min(wanted, kEssentialPoolTokens) ||
                   memory.kv_cache_bytes >= 4 * memory.buffers_bytes)) {
        return plan;
      }
      if (is_last) refuse(memory);
    }
  }

 private:
  int wanted_pool_tokens() const {
    if (config_.max_total_sequence_length)
      return round_up(*config_.max_total_sequence_length, kPageTokens);
    const int one_context = round_up(context_, kPageTokens);
    const auto usable = static_cast<int>(
        std::min<std::int64_t>(std::int64_t{sequences_} * one_context, kMostPoolTokens));
    if (config_.mode == Mode::server) return usable;
    if (config_.mode == Mode::interactive) return one_context;
    const int most = config_.context_window_size ? kMostPoolTokens : kLocalMostTokens;
    return std::min(std::clamp(one_context, kLocalLeastTokens, most), usable);
  }

  int least_pool_tokens(int step_tokens, int wanted) const {
    if (config_.max_total_sequence_length) return wanted;
    if (!config_.context_window_size) return std::min(wanted, kLeastPoolTokens);
    // With sliding windows, a pool holds a context that is longer than itself.
    return kPageTokens + most_tokens(0, wanted, [&](int tokens) {
             return sum(step_tokens, tokens).memory.max_single_sequence_length < context_;
           });
  }

  bool mode_allows(const MemoryPlan& memory) const {
    if (memory.total_bytes > budget_.bytes) return false;
    if (memory.kv_cache_tokens <= kEssentialPoolTokens || config_.mode == Mode::interactive)
      return true;
    if (config_.mode == Mode::server)
      return memory.total_bytes <= budget_.bytes - budget_.bytes / 4;
    return memory.kv_cache_bytes <= (budget_.bytes - memory.weights_bytes) / 2;
  }

  int sequences_for(int pool_tokens) const {
    const bool has_states = std::ranges::any_of(
        models_, [](const ModelSpec& model) { return model.program.cache.is_recurrent(); });
    if (!has_states) return sequences_;
    return std::clamp(pool_tokens / std::min(context_, kPoolTokensPerState), 1, sequences_);
  }

  // `step_tokens` is what to use if no option says otherwise.
  Plan sum(int step_tokens, int pool_tokens) const {
    Plan plan;
    MemoryPlan& memory = plan.memory;
    memory.budget_bytes = budget_.bytes;
    memory.kv_cache_tokens = pool_tokens;
    memory.prefill_chunk_size = config_.prefill_chunk_size.value_or(
        std::max(std::min(step_tokens, pool_tokens), config_.max_num_sequence.value_or(1)));
    memory.max_num_sequence =
        config_.max_num_sequence.value_or(std::min(sequences_for(pool_tokens), step_tokens));
    const int running = std::min(memory.max_num_sequence, memory.prefill_chunk_size);
    const int picked_rows = std::min({kPickedRows, step_tokens / 4, memory.prefill_chunk_size});
    plan.samplers = std::min(device_.threads(), picked_rows);

    for (const ModelSpec& model : models_) {
      const backend::Capacity capacity{
          memory.prefill_chunk_size, picked_rows,
          kv::pool_pages(model.program.cache, pool_tokens, memory.max_num_sequence,
                         memory.prefill_chunk_size),
          cache_type(config_, model),
          model.program.cache.is_recurrent() ? running + spare_states(running, pool_tokens) : 0};
      backend::Footprint footprint = device_.backend().footprint(model.program, capacity);
      if (model.borrows_weights) footprint.weights_bytes = 0;
      plan.capacities.push_back(capacity);
      memory.models.push_back({model.files.name(), model.format_name, footprint.weights_bytes,
                               capacity.pages * footprint.page_bytes +
                                   capacity.states * footprint.state_bytes +
                                   feature_bytes(model, plan.capacities[0]),
                               footprint.buffers_bytes, capacity.states});
      memory.weights_bytes += footprint.weights_bytes;
      memory.kv_cache_bytes += memory.models.back().kv_cache_bytes;
      memory.buffers_bytes += footprint.buffers_bytes;
    }
    memory.runtime_bytes = runtime_bytes(plan);
    if (!beside_.capacities.empty()) add_embedding_model(plan);
    memory.total_bytes =
        memory.weights_bytes + memory.kv_cache_bytes + memory.buffers_bytes + memory.runtime_bytes;

    memory.max_single_sequence_length =
        kv::longest_sequence(models_[0].program.cache, plan.capacities[0].pages, context_);
    memory.context_window_size =
        config_.context_window_size.value_or(memory.max_single_sequence_length);
    return plan;
  }

  void add_embedding_model(Plan& plan) const {
    MemoryPlan& memory = plan.memory;
    plan.capacities.push_back(beside_.capacities[0]);
    memory.models.push_back(beside_.memory.models[0]);
    memory.weights_bytes += beside_.memory.weights_bytes;
    memory.kv_cache_bytes += beside_.memory.kv_cache_bytes;
    memory.buffers_bytes += beside_.memory.buffers_bytes;
    memory.runtime_bytes += beside_.memory.runtime_bytes - kCodeBytes;
    memory.max_embedding_input = beside_.memory.max_embedding_input;
  }

  std::int64_t runtime_bytes(const Plan& plan) const {
    const int vocabulary = models_[0].facts.vocabulary;
    std::int64_t serving = kRequestBytes + plan.memory.max_num_sequence * kSequenceBytes +
                           plan.samplers * sampling::Sampler::memory_bytes(vocabulary);
    serving += drafting_bytes(config_, models_, plan.memory);
    std::int64_t loading = 0;
    std::int64_t tensors = 0;
    for (size_t index = 0; index < models_.size(); ++index) {
      serving += plan.capacities[index].pages * kPageBookkeepingBytes;
      const ModelSpec& model = models_[index];
      tensors += std::ssize(model.program.weights);
      loading = std::max(
          loading, device_.threads() *
                       (formats::weight_source_scratch_bytes(model.program) + model.reader_bytes));
    }
    // Loading is over before the cache and the buffers are first touched.
    loading -= plan.memory.kv_cache_bytes + plan.memory.buffers_bytes;
    return kCodeBytes + vocabulary * kTokenizerBytesPerId + device_.threads() * kThreadBytes +
           tensors * kTensorBookkeepingBytes + std::max(serving, loading);
  }

  [[noreturn]] void refuse(const MemoryPlan& memory) const {
    std::string cures;
    const auto suggest = [&](bool applies, std::string_view cure) {
      if (applies) cures += fmt::format("{}, ", cure);
    };
    if (memory.weights_bytes < budget_.bytes) {
      suggest(config_.max_total_sequence_length.has_value(), "lower --max-total-sequence-length");
      suggest(config_.context_window_size && !config_.max_total_sequence_length,
              "lower --context-window-size");
      suggest((config_.max_total_sequence_length || config_.context_window_size) &&
                  config_.kv_cache_dtype != KvCacheDtype::q8,
              "use --kv-cache-dtype q8");
      suggest(config_.prefill_chunk_size.has_value(), "lower --prefill-chunk-size");
      suggest(config_.max_num_sequence.has_value(), "lower --max-num-sequence");
      suggest(config_.threads.value_or(1) > 1, "lower --threads");
    }
    suggest(!config_.additional_models.empty(), "leave out --additional-models");
    suggest(!config_.embedding_model.empty(), "leave out --embedding-model");
    suggest(models_[0].quantization != Quantization::q4,
            models_[0].quantization ? "use --quantization q4" : "take a file with fewer bits");
    suggest(true,
            budget_.bytes == config_.memory_limit ? "raise --memory-limit" : "free some memory");
    fail(
        "The model does not fit: it needs {}, and the budget ({}) is {}, which is {} short.\n{}\n"
        "To make it fit, {}or choose a smaller model.",
        format_bytes(memory.total_bytes), budget_.source, format_bytes(budget_.bytes),
        format_bytes(memory.total_bytes - budget_.bytes), describe(memory), cures);
  }

  const EngineConfig& config_;
  std::span<const ModelSpec> models_;
  const Device& device_;
  Budget budget_;
  Plan beside_;
  int context_;
  int sequences_;
};

Plan plan_every_model(const EngineConfig& config, std::span<const ModelSpec> models,
                      const Device& device, const Budget& budget) {
  if (!models.back().embedding) return Planner(config, models, device, budget).plan();
  const bool is_alone = models.size() == 1;
  const EngineConfig sizes = is_alone ? sizes_for_embedding(config, models.back())
                                      : sizes_for_embedding_beside(config, models.back());
  Plan plan = Planner(sizes, models.last(1), device, budget).plan();
  plan.memory.max_embedding_input = plan.memory.max_single_sequence_length;
  if (is_alone) return plan;
  return Planner(config, generating(models), device, budget, std::move(plan)).plan();
}

}  // namespace

Plan make_plan(const EngineConfig& config, std::span<const ModelSpec> models, const Device& device,
               const Budget& budget) {
  Plan plan = plan_every_model(config, models, device, budget);
  if (plan.memory.max_single_sequence_length < plan.memory.context_window_size) {
    log::warning(
        "--context-window-size is {}, but --max-total-sequence-length lets no request pass {} "
        "tokens.",
        format_count(plan.memory.context_window_size),
        format_count(plan.memory.max_single_sequence_length));
  }
  return plan;
}

}  // namespace plait::engine
