#include "engine/load/mtp_head.h"

#include <algorithm>
#include <array>
#include <climits>
#include <utility>

#include "base/error.h"
#include "engine/options.h"
#include "formats/converted/manifest.h"
#include "formats/gguf/model.h"
#include "formats/packed/scheme.h"
#include "formats/tensor_checks.h"
#include "formats/weights.h"
#include "models/draft_heads/mtp.h"
#include "program/compile.h"
#include "program/format_choice.h"
#include "program/split_layers.h"

namespace plait::engine {
namespace {

bool is_table(const program::Weight& weight) {
  return weight.role == program::Weight::Role::vocabulary;
}

// Fine-tuned models often keep the config's word for a head and drop its tensors, and Qwen3-Next
// has the tensors alone. So the config counts only if no tensors can be listed.
bool folder_has_head(const ModelSpec& generator) {
  if (generator.config.has(formats::packed::kMlcQuantization)) return false;
  const std::vector<std::string> names = formats::list_tensor_names(generator.files);
  if (!names.empty()) return std::ranges::any_of(names, models::marks_mtp_head);
  return std::ranges::any_of(std::array{"mtp_num_hidden_layers", "num_nextn_predict_layers"},
                             [&](const char* key) {
                               return generator.config.integer(key, {0, INT_MAX}, 0) > 0;
                             });
}

// The head is never calibrated, and under four bits its drafts would suffer from that.
Quantization quantization_for_head(const ModelSpec& generator) {
  const Quantization chosen = generator.quantization.value_or(
      static_cast<Quantization>(formats::default_quantization(generator.program)));
  return chosen == Quantization::q2 || chosen == Quantization::q3 ? Quantization::q4 : chosen;
}

// Gives the head the formats that its files call for. Returns whether they have it.
bool follow_stored_head(const ModelSpec& generator, program::Program& head) {
  const auto is_mark = [](const auto& entry) { return models::marks_mtp_head(entry.first); };
  if (formats::converted::is_converted(generator.config)) {
    const auto manifest = formats::converted::read_manifest(generator.files);
    if (std::ranges::none_of(manifest.weights, is_mark)) return false;
    for (program::Weight& weight : head.weights) weight.format = manifest.entry_for(weight).format;
    return true;
  }
  if (!generator.files.is_gguf()) return folder_has_head(generator);
  const formats::Checkpoint stored = formats::gguf::make_checkpoint(generator.files.gguf_headers());
  if (!generator.quantization) {
    formats::keep_stored_formats(head, models::tensors_for_mtp_head(stored, head));
  }
  return std::ranges::any_of(stored.tensors, is_mark);
}

// Returns false if the generator keeps a table in a way that the head's ops cannot read.
bool borrow_tables(const ModelSpec& generator, program::Program& head) {
  const std::vector<program::Weight>& lent = generator.program.weights;
  for (program::Weight& weight : head.weights) {
    if (!is_table(weight)) continue;
    const auto table = std::ranges::find(lent, weight.tensor, &program::Weight::tensor);
    if (table == lent.end()) return false;
    weight = *table;
    weight.is_borrowed = true;
  }
  return true;
}

void open_from_generator(ModelSpec& head) {
  head.open_tensors = [files = head.files, program = head.program] {
    return models::tensors_for_mtp_head(formats::open_checkpoint(files), program);
  };
}

}  // namespace

std::optional<ModelSpec> read_mtp_head(const ModelSpec& generator) {
  if (generator.embedding) return std::nullopt;
  std::optional<models::Model> recorded = models::record_mtp_head(generator.config);
  if (!recorded) return std::nullopt;
  program::Program& program = recorded->program;
  const Quantization quantization = quantization_for_head(generator);
  program::choose_formats(program, static_cast<program::Quantization>(quantization));
  if (!follow_stored_head(generator, program) || !borrow_tables(generator, program)) {
    return std::nullopt;
  }
  const bool is_as_stored = generator.files.is_gguf() && !generator.quantization;
  ModelSpec head{generator.files,
                 generator.config,
                 std::move(recorded->hparams),
                 quantization,
                 fmt::format("{}-mtp", is_as_stored ? std::string_view(generator.format_name)
                                                    : name_of(quantization)),
                 program::compile(std::move(program))};
  head.head_kind = models::DraftHeadKind::mtp;
  head.reader_bytes = generator.reader_bytes;
  open_from_generator(head);
  return head;
}

void add_mtp_head(ModelSet& models, ModelSpec head) {
  models::add_mtp_features(models.served().program);
  models.add(ModelRole::drafter, std::move(head));
}

void add_mtp_head(ModelSet& models) {
  std::optional<ModelSpec> head = read_mtp_head(models.served());
  if (!head) {
    fail(
        "{} has no MTP head that plait can run. Leave out --speculative-mode, or name files that "
        "were converted with the head.",
        models.served().files.name());
  }
  add_mtp_head(models, std::move(*head));
}

void place_mtp_head(ModelSpec& head, const ModelSpec& generator) {
  const backend::Placement& placement = generator.placement;
  const bool is_on_cpu = placement.cpu_layers >= program::count_layers(generator.program);
  head.placement = {is_on_cpu ? INT_MAX : 0, std::min(placement.cpu_experts, 1)};
  // A divided generator's embedding is in main memory, so the GPU needs a copy unless it is tied.
  if (formats::vocabulary_tables(head.program).size() == 1) return;
  program::Weight& embedding = *std::ranges::find_if(head.program.weights, is_table);
  const bool is_near = is_on_cpu || placement.cpu_layers == 0;
  if (std::exchange(embedding.is_borrowed, is_near) != is_near) {
    open_from_generator(head);
  }
}

}  // namespace plait::engine
