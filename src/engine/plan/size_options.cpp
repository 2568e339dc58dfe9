#include "engine/plan/size_options.h"

#include <algorithm>
#include <climits>

#include "base/error.h"
#include "base/units.h"
#include "engine/options.h"
#include "engine/plan/planner.h"

namespace plait::engine {
namespace {

constexpr int kInputsPerStep = 32;
constexpr int kMaxTokensBeside = 4096;  // This leaves most of the memory to the generator.

int usual_context(const ModelSpec& model) {
  return std::min(model.hparams.max_context, model.embedding->trained_tokens.value_or(INT_MAX));
}

void refuse_options_for_generation(const EngineConfig& config, const ModelSpec& model) {
  const auto refuse_if = [&](bool is_set, std::string_view option) {
    if (!is_set) return;
    fail<UsageError>("{} is an embedding model, which has no use for {}. Leave that option out.",
                     model.files.name(), flag_of(option));
  };
  refuse_if(config.speculative_mode.value_or(SpeculativeMode::disable) != SpeculativeMode::disable,
            "speculative_mode");
  refuse_if(!config.additional_models.empty(), "additional_models");
  refuse_if(config.spec_draft_length > 0, "spec_draft_length");
  refuse_if(config.sliding_window_size > 0, "sliding_window_size");
  refuse_if(!config.chat_template.empty(), "chat_template");
  refuse_if(config.generation_config != "auto", "generation_config");
  refuse_if(!config.embedding_model.empty(), "embedding_model");
  refuse_if(!config.lora_modules.empty(), "lora_modules");
}

// If the user set no context, it shrinks to fit the sizes that they did set.
int choose_context(const SizeOptions& sizes, const ModelSpec& model) {
  const int step = model.hparams.is_encoder ? sizes.prefill_chunk_size.value_or(INT_MAX) : INT_MAX;
  if (!sizes.context_window_size) {
    const int pool = sizes.max_total_sequence_length.value_or(kMaxPoolTokens);
    return std::min({usual_context(model), round_up(pool, kPageTokens), step});
  }
  if (sizes.context_window_size > step) {
    fail<UsageError>(
        "{} reads each input in one step, so --prefill-chunk-size ({}) must be at least "
        "--context-window-size ({}). Leave out one of the two.",
        model.files.name(), format_count(step), format_count(*sizes.context_window_size));
  }
  return *sizes.context_window_size;
}

// An embedding keeps nothing in the KV cache once its input is done, so the cache needs to hold
// only one step or the longest input.
SizeOptions fit_to_embedder(SizeOptions sizes, const ModelSpec& model) {
  const int context = choose_context(sizes, model);
  if (context < model.hparams.max_context) sizes.context_window_size = context;
  if (!sizes.max_num_sequence) {
    sizes.max_num_sequence = sizes.mode == Mode::interactive ? 1 : kInputsPerStep;
  }
  if (!sizes.prefill_chunk_size && model.hparams.is_encoder) {
    sizes.prefill_chunk_size = std::max(context, kStepTokens);
  }
  // Each input leaves part of a page empty.
  const int one_step =
      sizes.prefill_chunk_size.value_or(kStepTokens) + *sizes.max_num_sequence * kPageTokens;
  if (!sizes.max_total_sequence_length && context <= one_step) {
    sizes.max_total_sequence_length = one_step;
  }
  sizes.mode = Mode::interactive;  // This mode plans one context, or as much of it as fits.
  sizes.drafts_by_ngram = false;
  sizes.tree_width = 1;
  sizes.has_disk_cache = false;
  return sizes;
}

// Drafts of a fixed length are not weighed against their cost, so they branch only if asked to.
std::optional<int> tree_width_of(const EngineConfig& config) {
  if (config.speculative_mode == SpeculativeMode::disable) return 1;
  if (config.spec_tree_width > 0) return config.spec_tree_width;
  return config.spec_draft_length > 0 ? std::optional(1) : std::nullopt;
}

}  // namespace

SizeOptions sizes_for_generator(const EngineConfig& config) {
  return {.mode = config.mode,
          .max_num_sequence = config.max_num_sequence,
          .max_total_sequence_length = config.max_total_sequence_length,
          .context_window_size = config.context_window_size,
          .prefill_chunk_size = config.prefill_chunk_size,
          .gpu_layers = config.gpu_layers,
          .cpu_experts = config.cpu_experts,
          .kv_cache_dtype = config.kv_cache_dtype,
          .drafts_by_ngram = drafts_by_ngram(config),
          .keeps_answers = config.prefix_cache_mode == PrefixCacheMode::radix,
          .tree_width = tree_width_of(config),
          .has_disk_cache = !config.prefix_cache_dir.empty(),
          .max_images = config.max_images};
}

SizeOptions sizes_for_embedder(const EngineConfig& config, const ModelSpec& model) {
  refuse_options_for_generation(config, model);
  return fit_to_embedder(sizes_for_generator(config), model);
}

SizeOptions sizes_for_second_embedder(const EngineConfig& config, const ModelSpec& model) {
  const int context = std::min(
      {usual_context(model), kMaxTokensBeside, config.context_window_size.value_or(INT_MAX)});
  return fit_to_embedder({.context_window_size = context}, model);
}

}  // namespace plait::engine
