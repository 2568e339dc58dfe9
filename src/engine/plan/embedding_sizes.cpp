#include "engine/plan/embedding_sizes.h"

#include <algorithm>
#include <climits>

#include "base/error.h"
#include "base/units.h"
#include "engine/options.h"
#include "engine/plan/planner.h"

namespace plait::engine {
namespace {

constexpr int kInputsPerStep = 32;
constexpr int kMaxTokensBeside = 4096;  // So that most of the memory is left to the other model.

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
  refuse_if(!config.chat_template.empty(), "chat_template");
  refuse_if(!config.embedding_model.empty(), "embedding_model");
}

// A context that is left open gives way to the sizes that are set.
int choose_context(const EngineConfig& config, const ModelSpec& model) {
  const int step = model.hparams.is_encoder ? config.prefill_chunk_size.value_or(INT_MAX) : INT_MAX;
  if (!config.context_window_size) {
    const int pool = config.max_total_sequence_length.value_or(kMaxPoolTokens);
    return std::min({usual_context(model), round_up(pool, kPageTokens), step});
  }
  if (config.context_window_size > step) {
    fail<UsageError>(
        "{} reads each input in one step, so --prefill-chunk-size ({}) must be at least "
        "--context-window-size ({}). Leave out one of the two.",
        model.files.name(), format_count(step), format_count(*config.context_window_size));
  }
  return *config.context_window_size;
}

}  // namespace

// Nothing outlasts its input, so the cache needs to hold only one step or the longest input.
EngineConfig sizes_for_embedding(const EngineConfig& config, const ModelSpec& model) {
  refuse_options_for_generation(config, model);
  const int context = choose_context(config, model);
  EngineConfig sizes = config;
  sizes.mode = Mode::interactive;  // One context, or as much of it as fits.
  sizes.speculative_mode = SpeculativeMode::disable;
  if (context < model.hparams.max_context) sizes.context_window_size = context;
  if (!config.max_num_sequence) {
    sizes.max_num_sequence = config.mode == Mode::interactive ? 1 : kInputsPerStep;
  }
  if (!config.prefill_chunk_size && model.hparams.is_encoder) {
    sizes.prefill_chunk_size = std::max(context, kStepTokens);
  }
  // Each input leaves part of a page empty.
  const int one_step =
      sizes.prefill_chunk_size.value_or(kStepTokens) + *sizes.max_num_sequence * kPageTokens;
  if (!config.max_total_sequence_length && context <= one_step) {
    sizes.max_total_sequence_length = one_step;
  }
  return sizes;
}

EngineConfig sizes_for_embedding_beside(const EngineConfig& config, const ModelSpec& model) {
  const int most = std::min(kMaxTokensBeside, config.context_window_size.value_or(INT_MAX));
  return sizes_for_embedding({.context_window_size = std::min(usual_context(model), most),
                              .memory_limit = config.memory_limit},
                             model);
}

}  // namespace plait::engine
