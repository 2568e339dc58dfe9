// From the speculation options to the models that they need and the drafter that they name.
#include "engine/drafting.h"

#include <filesystem>
#include <system_error>

#include "base/error.h"
#include "base/units.h"
#include "speculation/ngram.h"
#include "speculation/small_draft.h"

namespace plait::engine {
namespace {

bool is_same_model(const formats::ModelFiles& one, const formats::ModelFiles& other) {
  std::error_code not_folders;
  return one.name() == other.name() ||
         std::filesystem::equivalent(one.name(), other.name(), not_folders);
}

std::unique_ptr<speculation::Drafter> make_small_draft(
    const EngineConfig& config, std::span<const ModelSpec> models, const Plan& plan,
    const Language& language, backend::Backend& backend,
    const std::shared_ptr<const backend::Weights>& target_weights) {
  const ModelSpec& draft = models[1];
  const auto weights = draft.borrows_weights ? target_weights : load_weights(draft, backend);
  const double relative_cost = static_cast<double>(draft.program.parameter_count()) /
                               static_cast<double>(models[0].program.parameter_count());
  return speculation::make_small_drafter(
      {.executor = backend.bind(draft.program, weights, plan.capacities[1]),
       .capacity = plan.capacities[1],
       .layout = draft.program.cache,
       .vocabulary = draft.facts.vocabulary,
       .context_tokens = draft.facts.max_context,
       .relative_cost = relative_cost},
      {language.vocabulary(), language.usable_ids()}, plan.memory.max_num_sequence,
      config.prefix_cache_mode == PrefixCacheMode::radix ? kv::Reuse::untouched_first
                                                         : kv::Reuse::cached_first);
}

}  // namespace

std::vector<ModelSpec> read_models(const EngineConfig& config) {
  std::vector<ModelSpec> models = {read_model_spec(config.model, config.quantization)};
  if (config.additional_models.empty()) return models;
  if (config.speculative_mode.value_or(SpeculativeMode::small_draft) !=
      SpeculativeMode::small_draft) {
    fail(
        "This build cannot run EAGLE or Medusa heads. Use --speculative-mode ngram, or name a "
        "small "
        "model of the same family with --additional-models.");
  }
  models.push_back(read_model_spec(config.additional_models[0], config.quantization));
  models[1].borrows_weights = is_same_model(models[0].files, models[1].files);
  return models;
}

std::int64_t drafting_bytes(const EngineConfig& config, std::span<const ModelSpec> models,
                            const MemoryPlan& memory) {
  if (config.speculative_mode == SpeculativeMode::ngram) {
    return speculation::ngram_memory_bytes(memory.max_num_sequence, memory.kv_cache_tokens);
  }
  if (config.additional_models.empty()) return 0;
  return speculation::DraftSampler::memory_bytes(models[0].facts.vocabulary);
}

void check_drafter_matches(std::span<const ModelSpec> models, const Language& language) {
  if (models.size() == 1 || models[1].borrows_weights) return;
  const auto tokenizer = text::Tokenizer::load(models[1].files.tokenizer_folder());
  if (language.tokenizer().same_vocabulary(tokenizer)) return;
  fail(
      "{} cannot draft for {}, because their tokenizers differ ({} and {} tokens). Give "
      "--additional-models a smaller model of the same family, or use --speculative-mode ngram.",
      models[1].files.name(), models[0].files.name(), format_count(tokenizer.size()),
      format_count(language.tokenizer().size()));
}

std::unique_ptr<speculation::Drafter> make_drafter(
    const EngineConfig& config, std::span<const ModelSpec> models, const Plan& plan,
    const Language& language, backend::Backend& backend,
    const std::shared_ptr<const backend::Weights>& target_weights) {
  if (config.speculative_mode == SpeculativeMode::ngram) {
    return speculation::make_ngram_drafter(plan.memory.max_num_sequence);
  }
  if (models.size() == 1) return nullptr;
  return make_small_draft(config, models, plan, language, backend, target_weights);
}

}  // namespace plait::engine
