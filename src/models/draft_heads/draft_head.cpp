#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "formats/converted/manifest.h"
#include "formats/json_file.h"
#include "formats/weights.h"
#include "models/draft_heads/common.h"

namespace plait::models {
namespace {

using formats::Checkpoint;
using program::Weight;

constexpr std::string_view kMedusaPrefix = "medusa_head.";
constexpr std::string_view kMiddleLayer = "midlayer.";
constexpr int kMaxInferredEagleLayers = 2;

bool has_architecture(const Config& config, std::string_view part) {
  return std::ranges::any_of(config.texts("architectures"), [&](const std::string& name) {
    return name.find(part) != std::string::npos;
  });
}

}  // namespace

bool is_eagle3(const Config& config) {
  return config.has("draft_vocab_size") || config.has("speculators_model_type") ||
         has_architecture(config, "Eagle3");
}

std::optional<DraftHeadKind> infer_head_kind(const formats::ModelFiles& files,
                                             const Config& config) {
  if (config.has("medusa_num_heads") || config.has("medusa_num_layers"))
    return DraftHeadKind::medusa;
  if (is_eagle3(config) || has_architecture(config, "Eagle")) return DraftHeadKind::eagle;
  // EAGLE's config is that of a shallow Llama, but a head comes without a tokenizer.
  const bool shallow = !files.is_gguf() && !formats::converted::is_converted(config) &&
                       config.has("num_hidden_layers") &&
                       config.integer("num_hidden_layers", kLayersRange) <= kMaxInferredEagleLayers;
  if (shallow && !files.find_optional("tokenizer.json") && !files.find_optional("vocab.json") &&
      !files.find_optional("tokenizer.model")) {
    return DraftHeadKind::eagle;
  }
  return std::nullopt;
}

void check_not_a_head(const formats::ModelFiles& files, const Config& config) {
  // A deeper one is a whole model, which has Medusa's heads inside or lacks its tokenizer.
  const bool is_deep = config.integer("num_hidden_layers", kLayersRange, 1) > 1;
  if (!is_eagle3(config) && (is_deep || !infer_head_kind(files, config))) return;
  fail(
      "{} looks like a draft head, which cannot run alone. Name the model that it was made for, "
      "and give the head to --additional-models.",
      files.name());
}

void check_fits(const Config& config, std::string_view key, int target_value) {
  const int value = config.integer(key, {1, kVocabularyRange.max}, target_value);
  if (value == target_value) return;
  config.refuse(key, fmt::format("is {}, but the served model's is {}. {}", value, target_value,
                                 kOtherModelCure));
}

ValueId last_hidden_state(Builder& /*b*/, std::span<const ValueId> /*residuals*/, ValueId hidden) {
  return hidden;
}

Checkpoint in_common_layout(const Checkpoint& head) {
  const bool has_whole_model = std::ranges::any_of(
      head.tensors, [](const auto& entry) { return entry.first.starts_with(kMedusaPrefix); });
  Checkpoint result{head.name};
  for (const auto& [name, tensor] : head.tensors) {
    if (name.starts_with(kMedusaPrefix)) {
      result.tensors[name.substr(kMedusaPrefix.size())] = tensor;
    } else if (name.starts_with(kMiddleLayer)) {
      result.tensors["layers.0." + name.substr(kMiddleLayer.size())] = tensor;
    } else if (!has_whole_model && name != "d2t" && name != "t2d") {
      result.tensors[name] = tensor;
    }
  }
  return result;
}

Checkpoint tensors_for_head(const Checkpoint& head, const Checkpoint& target,
                            const program::Program& head_program,
                            const program::Program& target_program) {
  Checkpoint result = in_common_layout(head);
  for (const Weight& weight : target_program.weights) {
    const std::string& name = weight.tensor.name;
    if (name.starts_with(kHookPrefix)) result.tensors.erase(name.substr(name.find('.') + 1));
  }
  const std::vector<std::string> lent = formats::vocabulary_tables(target_program);
  for (const std::string& name : formats::vocabulary_tables(head_program)) {
    if (name != kDraftEmbedding && name != kDraftLmHead) continue;
    auto table = target.find(name == kDraftEmbedding ? lent.front() : lent.back());
    if (!table) table = target.find(kDraftLmHead);  // Tied tables may have either name.
    if (table) result.tensors.try_emplace(name, table);
  }
  // A tensor too many can only make the drafts worse, never the answer, so it is not refused.
  const std::vector<std::string> unused = formats::unused_tensors(result, head_program);
  for (const std::string& name : unused) result.tensors.erase(name);
  if (!unused.empty()) {
    log::warning("{} has {} tensors that are not used, such as {}, so its drafts may be poor.",
                 head.name, unused.size(), formats::text_excerpt(unused.front()));
  }
  return result;
}

Checkpoint tensors_for_target(const Checkpoint& head, Checkpoint target,
                              const program::Program& target_program) {
  for (const Weight& weight : target_program.weights) {
    const std::string& name = weight.tensor.name;
    if (!name.starts_with(kHookPrefix)) continue;
    const std::string own_name = name.substr(name.find('.') + 1);
    if (!head.tensors.contains(own_name)) {
      fail("{} lacks the tensor {}, which its config implies.", head.name, own_name);
    }
    target.tensors[name] = head.tensors.at(own_name);
  }
  target.name += " with " + head.name;
  return target;
}

std::vector<TokenId> read_target_ids(const Checkpoint& head, int head_vocabulary,
                                     int target_vocabulary) {
  const auto offsets = head.find("d2t");
  if (!offsets && head_vocabulary == target_vocabulary) return {};
  if (!offsets || offsets->shape() != std::vector<std::int64_t>{head_vocabulary}) {
    fail("{} needs a tensor d2t with an offset for each of its {} tokens. Download it again.",
         head.name, head_vocabulary);
  }
  std::vector<TokenId> ids;
  for (const std::int64_t offset : offsets->read_integers()) {
    const std::int64_t id = std::ssize(ids);
    if (offset < -id || offset >= target_vocabulary - id) {
      fail("{}: d2t moves token {} by {}, which is outside the served model's {} tokens. {}.",
           head.name, id, offset, target_vocabulary, kOtherModelCure);
    }
    ids.push_back(static_cast<TokenId>(id + offset));
  }
  return ids;
}

}  // namespace plait::models
