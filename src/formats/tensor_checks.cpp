#include "formats/tensor_checks.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/json.h"
#include "formats/json_file.h"
#include "formats/unread_keys.h"

namespace plait::formats {
namespace {

// The one list of tensors that may go unused.
constexpr std::string_view kHarmlessTensors[] = {
    // Older files hold attention masks, RoPE tables and other buffers, which are not weights.
    "*.attn.bias", "*.attention.bias", "*.masked_bias", "*.inv_freq", "*.rotary_emb.*",
    "*.position_ids", "*.token_type_ids", "*._extra_state",
    // These are the scales of an fp8 KV cache.
    "*.k_scale", "*.v_scale", "*.kv_scale",
    // The text model has no use for these. A vision tower loads its own.
    "*vision_tower.*", "*vision_model.*", "*visual.*", "*audio_tower.*", "*multi_modal_projector.*",
    "*mm_projector.*", "*image_newline", "*vision_adapter.*", "*vision_projection.*",
    "*embed_vision.*", "*embed_audio.*", "*vision_embedder.*", "*patch_merge_mlp.*",
    "*connector.modality_projection.*", "*vision_embed_tokens.*",
    // The context ends where an indexer would leave out a token.
    "*.self_attn.indexer.*", "*.self_attn.index_*",
    // Each Baichuan is given this, and only Baichuan 2 uses it.
    "lm_head.inverse_norms",
    // These read the model's hidden states for another purpose: drafts, rewards or choices.
    "mtp.*", "*.mtp.*", "medusa_head.*", "v_head.*", "multiple_choice_head.*"};

bool ties_tables(const program::Program& program) { return vocabulary_tables(program).size() == 1; }

// Checkpoint::find() tries lm_head's name after this one, which is GPT-NeoX's.
const StoredTensor* find_lm_head(const Checkpoint& checkpoint) {
  return checkpoint.find("embed_out.weight").get();
}

bool are_equal(const StoredTensor& one, const StoredTensor& other) {
  if (one.shape() != other.shape() || one.shape().size() != 2) return false;
  one.check_readable();
  other.check_readable();
  const std::int64_t rows = one.shape()[0];
  const std::int64_t columns = one.shape()[1];
  std::vector<float> ours;
  std::vector<float> theirs;
  for (std::int64_t row = 0; row < rows; row += program::kPanelRows) {
    ours.resize(std::min<std::int64_t>(program::kPanelRows, rows - row) * columns);
    theirs.resize(ours.size());
    one.read(row * columns, ours);
    other.read(row * columns, theirs);
    if (ours != theirs) return false;
  }
  return true;
}

// AutoGPTQ saves a bias of zeros for each matrix that has none.
bool is_zero_bias(const std::string& name, const StoredTensor& tensor) {
  constexpr std::int64_t kMaxSize = 1 << 21;
  const std::vector<std::int64_t>& shape = tensor.shape();
  if (!name.ends_with(".bias") || shape.size() != 1 || shape[0] > kMaxSize) return false;
  tensor.check_readable();
  std::vector<float> values(shape[0]);
  tensor.read(0, values);
  return std::ranges::count(values, 0.0F) == shape[0];
}

bool is_harmless_name(const std::string& name) {
  const auto matches = [&](std::string_view pattern) { return matches_wildcard(pattern, name); };
  return std::ranges::any_of(kHarmlessTensors, matches) || is_ignored_by_user(name);
}

bool is_harmless_tensor(const std::string& name, const StoredTensor& tensor) {
  // transformers saves empty matrices for DeepSeek's shared experts if there are none.
  const bool is_empty =
      name.find(".shared_experts.") != name.npos && std::ranges::count(tensor.shape(), 0) > 0;
  return is_harmless_name(name) || is_zero_bias(name, tensor) || is_empty;
}

// Gemma 4's checkpoints keep the key and value tensors of the layers that read another's.
bool is_of_shared_keys(const std::string& name, const Checkpoint& checkpoint,
                       const std::set<const StoredTensor*>& used) {
  if (!matches_wildcard("*.self_attn.k_*", name) && !matches_wildcard("*.self_attn.v_*", name)) {
    return false;
  }
  const auto is_used = [&](const char* tensor) {
    const auto found = checkpoint.find(name.substr(0, name.find(".self_attn.")) + tensor);
    return found != nullptr && used.contains(found.get());
  };
  return is_used(".self_attn.q_norm.weight") && !is_used(".self_attn.k_norm.weight");
}

// Gives an object with a key for each tensor, or anything else if they cannot be listed.
Json listed_tensors(const ModelFiles& files) {
  try {
    if (const std::optional<FileView> file = files.peek("model.safetensors")) {
      std::uint64_t length = 0;
      file->read_at(0, std::as_writable_bytes(std::span(&length, 1)));
      if (length > kMaxJsonBytes) return {};
      std::string header(length, '\0');
      file->read_at(sizeof length, std::as_writable_bytes(std::span(header)));
      return parse_json(header, "The header");
    }
    const auto path = files.find_optional("model.safetensors.index.json");
    const Json index = path ? read_bounded_json(*path) : Json();
    return index.contains("weight_map") ? index["weight_map"] : Json();
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

std::vector<std::string> vocabulary_tables(const program::Program& program) {
  std::vector<std::string> names;
  for (const program::Weight& weight : program.weights) {
    const bool is_per_layer = weight.tensor.name.ends_with("_per_layer.weight");
    if (weight.role == program::Weight::Role::vocabulary && !is_per_layer) {
      names.push_back(weight.tensor.name);
    }
  }
  return names;
}

const StoredTensor* find_tensor(const Checkpoint& checkpoint, const program::Program& program,
                                const program::Weight& weight) {
  if (const auto stored = checkpoint.find(weight.tensor.name)) return stored.get();
  const bool is_tied = weight.role == program::Weight::Role::vocabulary && ties_tables(program);
  return is_tied ? find_lm_head(checkpoint) : nullptr;
}

bool stores_tied_table_twice(const Checkpoint& checkpoint, const program::Program& program) {
  if (!ties_tables(program)) return false;
  const StoredTensor* embedding = checkpoint.find(vocabulary_tables(program)[0]).get();
  const StoredTensor* lm_head = find_lm_head(checkpoint);
  return embedding != nullptr && lm_head != nullptr && embedding != lm_head;
}

bool has_own_lm_head(const Checkpoint& checkpoint, const program::Program& program) {
  if (!stores_tied_table_twice(checkpoint, program)) return false;
  const auto embedding = checkpoint.find(vocabulary_tables(program)[0]);
  // A tensor of the wrong width is refused when it is loaded, and may be too wide to compare.
  const auto table =
      std::ranges::find(program.weights, program::Weight::Role::vocabulary, &program::Weight::role);
  if (embedding->shape().empty() || embedding->shape().back() != table->columns) return false;
  return !are_equal(*embedding, *find_lm_head(checkpoint));
}

void refuse_own_lm_head(const Checkpoint& checkpoint, const program::Program& program) {
  if (!has_own_lm_head(checkpoint, program)) return;
  fail<OwnLmHead>(
      "{} has an lm_head of its own, though its config ties it to the embedding. Now that the "
      "weights are here, run the command again, or set tie_word_embeddings to false.",
      checkpoint.name);
}

std::vector<std::string> unused_tensors(const Checkpoint& checkpoint,
                                        const program::Program& program) {
  std::set<const StoredTensor*> used;
  for (const program::Weight& weight : program.weights) {
    used.insert(checkpoint.find(weight.tensor.name).get());
  }
  if (ties_tables(program)) used.insert(find_lm_head(checkpoint));
  std::vector<std::string> unused;
  for (const auto& [name, tensor] : checkpoint.tensors) {
    if (used.contains(tensor.get()) || is_harmless_tensor(name, *tensor)) continue;
    if (!is_of_shared_keys(name, checkpoint, used)) unused.push_back(name);
  }
  return unused;
}

void refuse_unused_tensors(const Checkpoint& checkpoint, const program::Program& program) {
  refuse_own_lm_head(checkpoint, program);
  const std::vector<std::string> unused = unused_tensors(checkpoint, program);
  if (unused.empty()) return;
  fail(
      "{} has {} tensors that its config has no use for, such as {}, so it may be another model "
      "than the config describes. Check that they are from one model. To run without those "
      "tensors, set PLAIT_IGNORE to their names, in which * stands for any text.",
      checkpoint.name, unused.size(), text_excerpt(unused.front()));
}

std::vector<std::string> list_tensor_names(const ModelFiles& files) {
  const Json listed = listed_tensors(files);
  std::vector<std::string> names;
  if (!listed.is_object()) return names;
  for (const auto& entry : listed.items()) names.push_back(entry.key());
  return names;
}

void check_text_model_names(const ModelFiles& files, const program::Program& program) {
  const Json listed = listed_tensors(files);
  if (!listed.is_object()) return;
  // The last norm is stored as it is in every format, and its name tells where the others are.
  const auto norm = std::find_if(
      program.weights.rbegin(), program.weights.rend(),
      [](const program::Weight& weight) { return weight.tensor.name == "model.norm.weight"; });
  if (norm == program.weights.rend()) return;
  const std::vector<std::string> names = spellings_of(norm->tensor.name);
  const auto found =
      std::ranges::find_if(names, [&](const auto& name) { return listed.contains(name); });
  const std::string_view cure = "Use the text model that it was made from, or a GGUF file of it.";
  if (found == names.end()) {
    fail("{} is a multimodal model whose text model plait cannot find: it lacks the tensor {}. {}",
         files.name(), norm->tensor.name, cure);
  }
  const std::string_view prefix = std::string_view(*found).substr(0, found->rfind("norm.weight"));
  for (const auto& entry : listed.items()) {
    const std::string& name = entry.key();
    if (name.starts_with(prefix) || name == "__metadata__" || name.ends_with(".bias") ||
        name.find("lm_head.") != std::string::npos || is_harmless_name(name)) {
      continue;
    }
    fail(
        "{} has tensors that its config has no use for, such as {}. {} To run without those "
        "tensors, set PLAIT_IGNORE to their names, in which * stands for any text.",
        files.name(), text_excerpt(name), cure);
  }
}

}  // namespace plait::formats
