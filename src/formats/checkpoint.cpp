#include "formats/checkpoint.h"

#include <set>

#include "base/error.h"
#include "base/json.h"
#include "formats/derived_tensors.h"
#include "formats/experts.h"
#include "formats/gguf/model.h"
#include "formats/json_file.h"
#include "formats/mlc/model.h"
#include "formats/packed/model.h"
#include "formats/safetensors.h"
#include "formats/tensor_edits.h"
#include "formats/torch_file.h"

namespace plait::formats {
namespace {

// Gives the names of the tensors that each shard holds.
std::map<std::string, std::vector<std::string>> read_index(const std::filesystem::path& path) {
  const Json index = read_bounded_json(path);
  const auto files = index.find("weight_map");
  if (files == index.end() || !files->is_object()) fail("{} has no weight_map.", path.string());
  std::map<std::string, std::vector<std::string>> shards;
  for (const auto& [tensor, file] : files->get_ref<const Json::object_t&>()) {
    if (!file.is_string()) fail("{} names no file for tensor {}.", path.string(), excerpt(tensor));
    shards[file.get<std::string>()].push_back(tensor);
  }
  return shards;
}

Checkpoint open_file(const ModelFiles& files, std::string_view file) {
  const auto path = files.first_of({file});
  if (!path) fail("{} lacks {}, which its index names.", files.name(), excerpt(file));
  const bool is_torch = file.ends_with(".bin") || file.ends_with(".pt");
  return is_torch ? open_torch_file(*path) : open_safetensors(*path);
}

// DeepSeek and GLM store their MTP head as one more layer, which alone has an eh_proj. It gets the
// names that Qwen's has. Any later such layer is not used.
Checkpoint with_mtp_names(Checkpoint checkpoint) {
  constexpr std::pair<std::string_view, std::string_view> kModules[] = {
      {"eh_proj.", "mtp.fc."},
      {"enorm.", "mtp.pre_fc_norm_embedding."},
      {"hnorm.", "mtp.pre_fc_norm_hidden."},
      {"shared_head.norm.", "mtp.norm."},
      {"", "mtp.layers.0."}};
  TensorEdits edits(checkpoint);
  std::set<int> layers;
  for (const std::string& name : edits.matching("model.layers.#.eh_proj.*")) {
    layers.insert(LayerName(name).layer);
  }
  for (const int layer : layers) {
    const std::string prefix = fmt::format("model.layers.{}.", layer);
    if (layer != *layers.begin()) edits.drop(prefix + "*");
    for (const auto& [theirs, ours] : kModules) {
      for (const std::string& name : edits.matching(fmt::format("{}{}*", prefix, theirs))) {
        edits.add(std::string(ours) + name.substr(prefix.size() + theirs.size()), edits.take(name));
      }
    }
  }
  return checkpoint;
}

Checkpoint as_families_expect(Checkpoint stored, const ModelFiles& files) {
  return unstack_experts(
      with_derived_tensors(packed::join_parts(with_mtp_names(std::move(stored)), files)));
}

}  // namespace

void StoredTensor::read_raw(std::string_view type, std::int64_t /*first_byte*/,
                            std::span<std::byte> /*out*/) const {
  fail("A tensor that must hold plain {} values is stored in another way.", type);
}

void StoredTensor::read_panel(std::int64_t /*first_row*/, int /*rows*/,
                              std::span<std::byte> /*panel*/) const {
  PLAIT_CHECK(false);
}

// A bare decoder is saved without the first part of each name; a multimodal model adds a part.
std::vector<std::string> spellings_of(const std::string& tensor) {
  const std::string bare = tensor.substr(tensor.find('.') + 1);
  std::vector names = {tensor, bare, "language_model." + tensor, "model.language_model." + bare,
                       "model.text_model." + bare};
  if (tensor.starts_with("backbone.")) names.push_back("model." + bare);  // Nemotron-H has both.
  // transformers saves Kimi K2.5's layers under the name of its vision tower's.
  if (constexpr std::string_view kLayers = "model.layers."; tensor.starts_with(kLayers)) {
    names.push_back("language_model.model.blocks." + tensor.substr(kLayers.size()));
  }
  return names;
}

std::shared_ptr<const StoredTensor> Checkpoint::find(const std::string& tensor) const {
  for (const std::string& spelling : spellings_of(tensor)) {
    if (const auto found = tensors.find(spelling); found != tensors.end()) return found->second;
  }
  // transformers 5 calls GPT-NeoX's embed_out lm_head, and may save it under either name.
  return tensor.starts_with("embed_out.") ? find("lm_head" + tensor.substr(tensor.find('.')))
                                          : nullptr;
}

Checkpoint open_checkpoint(const ModelFiles& files) {
  std::optional<Checkpoint> checkpoint = find_checkpoint(files);
  if (checkpoint) return std::move(*checkpoint);
  fail(
      "{} has no weights: neither model.safetensors nor pytorch_model.bin, nor an index of shards.",
      files.name());
}

std::optional<Checkpoint> find_checkpoint(const ModelFiles& files) {
  if (files.is_gguf()) return gguf::make_checkpoint(files.download_gguf());
  if (const auto config = mlc::find_chat_config(files)) {
    return unstack_experts(with_derived_tensors(mlc::open_checkpoint(files, *config)));
  }
  const auto path = files.first_of({"model.safetensors", "model.safetensors.index.json",
                                    "medusa_lm_head.safetensors", "pytorch_model.bin",
                                    "pytorch_model.bin.index.json", "medusa_lm_head.pt"});
  if (!path) return std::nullopt;
  if (path->extension() != ".json")
    return as_families_expect(open_file(files, path->filename().string()), files);

  Checkpoint checkpoint{path->string()};
  for (const auto& [file, tensors] : read_index(*path)) {
    // The index has the last word where two shards hold a tensor of one name.
    Checkpoint shard = open_file(files, file);
    for (const std::string& tensor : tensors) {
      checkpoint.tensors.insert(shard.tensors.extract(tensor));
    }
  }
  return as_families_expect(std::move(checkpoint), files);
}

}  // namespace plait::formats
