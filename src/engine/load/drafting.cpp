#include "engine/load/drafting.h"

#include <algorithm>
#include <filesystem>
#include <system_error>

#include "base/error.h"
#include "base/log.h"
#include "base/units.h"
#include "engine/load/text_files.h"
#include "engine/load/vision.h"
#include "engine/load/weights.h"
#include "engine/options.h"
#include "program/row_work.h"
#include "speculation/eagle.h"
#include "speculation/medusa.h"
#include "speculation/small_draft.h"

namespace plait::engine {
namespace {

using models::DraftHeadKind;

bool is_same_model(const formats::ModelFiles& one, const formats::ModelFiles& other) {
  std::error_code not_folders;
  return one.name() == other.name() ||
         std::filesystem::equivalent(one.name(), other.name(), not_folders);
}

std::optional<DraftHeadKind> choose_head_kind(std::optional<SpeculativeMode> mode,
                                              const formats::ModelFiles& files,
                                              const formats::Config& config) {
  const std::optional<DraftHeadKind> inferred = models::infer_head_kind(files, config);
  if (!mode) return inferred;
  std::optional<DraftHeadKind> asked;
  if (mode == SpeculativeMode::eagle) asked = DraftHeadKind::eagle;
  if (mode == SpeculativeMode::medusa) asked = DraftHeadKind::medusa;
  if (!inferred || inferred == asked) return asked;
  fail("{} is {} head, which this --speculative-mode cannot use. Leave that option out.",
       files.name(), inferred == DraftHeadKind::eagle ? "an EAGLE" : "a Medusa");
}

models::DraftHead record_head(DraftHeadKind kind, const formats::ModelFiles& files,
                              const formats::Config& config, const models::Hyperparameters& target,
                              Purpose purpose) {
  if (kind == DraftHeadKind::eagle) {
    return models::is_eagle3(config) ? models::eagle3(config, target)
                                     : models::eagle(config, target);
  }
  const bool may_read = purpose == Purpose::run || files.is_folder();
  const auto checkpoint = may_read ? formats::find_checkpoint(files) : std::nullopt;
  if (!checkpoint && purpose == Purpose::plan) {
    log::warning("The plan has as many heads as the config of {} says. Its weights may have more.",
                 files.name());
  }
  return models::medusa(config, target, checkpoint);
}

ModelSpec attach_draft_head(ModelSpec& generator, const formats::ModelFiles& files,
                            const formats::Config& config, const models::DraftHead& head) {
  const ModelSpec plain = std::move(generator);
  generator = make_model_spec(plain.files, plain.config,
                              models::record(plain.config, head.hook, image_tokens_of(plain)),
                              plain.quantization);
  ModelSpec drafter = make_model_spec(files, config, head.model, plain.quantization);
  drafter.head_kind = head.kind;
  generator.lora = plain.lora;
  generator.vision = plain.vision;
  generator.why_no_images = plain.why_no_images;
  generator.calibrated_from = plain.calibrated_from;
  generator.reader_bytes = drafter.reader_bytes = plain.reader_bytes;

  const auto open_target = plain.open_tensors;
  const auto open_head = drafter.open_tensors;
  generator.open_tensors = [=, program = generator.program] {
    return models::tensors_for_target(open_head(), open_target(), program);
  };
  drafter.open_tensors = [=, program = drafter.program, target_program = generator.program] {
    return models::tensors_for_head(open_head(), open_target(), program, target_program);
  };
  return drafter;
}

// An embedding is only looked up, so it takes no time.
double multiplied_weights(const program::Program& program, const program::Stage& stage) {
  double count = 0;
  for (const program::WeightId id : program::matrices_for_a_row(stage)) {
    count += 1.0 * program[id].rows * program[id].columns;
  }
  return count;
}

double multiplied_weights(const program::Program& program) {
  return multiplied_weights(program, program.body) +
         multiplied_weights(program, program.output_stage);
}

std::shared_ptr<const backend::Weights> load_draft_weights(const EngineConfig& config,
                                                           const ModelSpec& draft, Device& device,
                                                           const Lender& target) {
  if (draft.borrows_weights) return target;
  if (draft.head_kind != DraftHeadKind::mtp) return load_weights(draft, device.backend());
  try {
    return load_and_keep_weights(draft, device, Keep::always, target);
  } catch (const EngineFailure&) {
    throw;
  } catch (const Error& error) {
    if (config.speculative_mode) throw;
    log::warning("The model's MTP head is not used. {}", error.what());
    return nullptr;
  }
}

}  // namespace

ModelSpec read_drafter(const EngineConfig& config, Purpose purpose, ModelSpec& generator) {
  const formats::ModelFiles files(config.additional_models.front());
  const formats::Config settings = formats::read_model_config(files);
  if (const auto kind = choose_head_kind(config.speculative_mode, files, settings)) {
    return attach_draft_head(generator, files, settings,
                             record_head(*kind, files, settings, generator.hparams, purpose));
  }
  ModelSpec drafter = read_generating_model(files, settings, config.quantization);
  drafter.borrows_weights = config.lora.empty() && is_same_model(generator.files, files);
  return drafter;
}

std::int64_t feature_bytes(const ModelSpec& model, const backend::Capacity& generator) {
  if (!model.head_kind) return 0;
  return speculation::FeatureStore::memory_bytes(generator, model.hparams.hidden_size);
}

std::int64_t drafting_bytes(const ModelSpec& drafter, const ModelSpec& generator,
                            const Plan& plan) {
  const int vocabulary = generator.hparams.vocabulary;
  const std::int64_t sampler = speculation::DraftSampler::memory_bytes(vocabulary);
  if (!drafter.head_kind) return sampler;
  // A draft head also holds a batch's input, each path's predicted hidden state, and the map
  // from its logits to the generator's token ids.
  const std::int64_t rows =
      plan.memory.prefill_chunk_size + plan.memory.max_num_sequence + plan.branches;
  return sampler + (rows * drafter.hparams.hidden_size + vocabulary) * std::int64_t{sizeof(float)};
}

// Each draft of a constrained answer has a mask. Each branch has a copy of its answer, and of its
// block tables.
std::int64_t verifying_bytes(const ModelSpec& generator, const Plan& plan) {
  const MemoryPlan& memory = plan.memory;
  const std::int64_t rows =
      std::min(memory.prefill_chunk_size, (memory.max_num_sequence + plan.branches) * kMaxDrafts);
  const std::int64_t length = memory.max_single_sequence_length;
  const std::int64_t ids =
      length + (std::ssize(generator.program.cache.groups) + 1) * ceil_div(length, kPageTokens);
  return rows * (generator.hparams.vocabulary / 8) +
         plan.branches * ids * std::int64_t{sizeof(TokenId)};
}

void check_drafter_matches(const ModelSet& models, const TextProcessor& processor) {
  const ModelSpec* drafter = models.find(ModelRole::drafter);
  if (drafter == nullptr || drafter->borrows_weights || drafter->head_kind) return;
  const auto tokenizer = load_tokenizer(drafter->files);
  if (processor.tokenizer().same_vocabulary(tokenizer)) return;
  fail(
      "{} cannot draft for {}, because their tokenizers differ ({} and {} tokens). Give "
      "--additional-models a smaller model of the same family, or use --speculative-mode ngram.",
      drafter->files.name(), models.served().files.name(), format_count(tokenizer.size()),
      format_count(processor.tokenizer().size()));
}

std::unique_ptr<speculation::Drafter> make_drafter(
    const EngineConfig& config, const ModelSet& models, const Plan& plan,
    const TextProcessor& processor, Device& device,
    const std::shared_ptr<const backend::Weights>& target_weights) {
  if (models.find(ModelRole::drafter) == nullptr) return nullptr;

  const ModelSpec& served = models.served();
  const ModelSpec& draft = *models.find(ModelRole::drafter);
  const auto weights = load_draft_weights(config, draft, device, target_weights);
  if (!weights) return nullptr;
  speculation::DraftModel model{
      .executor = device.backend().bind(draft.program, weights, plan.capacity(draft)),
      .capacity = plan.capacity(draft),
      .layout = draft.program.cache,
      .vocabulary = (draft.head_kind ? served : draft).hparams.vocabulary,
      .context_tokens = draft.hparams.max_context,
      .relative_cost = multiplied_weights(draft.program) / multiplied_weights(served.program),
      .relative_prefill_cost = multiplied_weights(draft.program, draft.program.body) /
                               multiplied_weights(served.program, served.program.body)};
  speculation::DraftSampler sampler(processor.vocabulary(), processor.usable_ids());
  const int slots = plan.memory.max_num_sequence;
  const kv::Reuse reuse = config.prefix_cache_mode == PrefixCacheMode::radix
                              ? kv::Reuse::untouched_first
                              : kv::Reuse::cached_first;
  if (!draft.head_kind) {
    return speculation::make_small_drafter(std::move(model), std::move(sampler), slots, reuse);
  }

  auto features = std::make_unique<speculation::FeatureStore>(
      served.program.cache, plan.capacity(served), draft.hparams.hidden_size);
  if (draft.head_kind == DraftHeadKind::medusa) {
    return speculation::make_medusa_drafter(std::move(model), draft.hparams.layers,
                                            std::move(features), std::move(sampler));
  }
  std::vector<TokenId> target_ids;
  if (draft.head_kind == DraftHeadKind::eagle) {
    target_ids = models::read_target_ids(formats::open_checkpoint(draft.files),
                                         draft.hparams.vocabulary, served.hparams.vocabulary);
  }
  return speculation::make_eagle_drafter(std::move(model), std::move(target_ids),
                                         std::move(features), std::move(sampler), slots, reuse);
}

}  // namespace plait::engine
