#include "formats/checkpoint.h"

#include "base/error.h"
#include "base/json.h"
#include "formats/json_file.h"
#include "formats/safetensors.h"

namespace plait::formats {
namespace {

constexpr std::string_view kWhole = "model.safetensors";
constexpr std::string_view kIndex = "model.safetensors.index.json";

// The names of the tensors that each file holds.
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
  if (!path) fail("{} lacks {}, which {} names.", files.name(), excerpt(file), kIndex);
  try {
    return open_safetensors(*path);
  } catch (const Error&) {
    if (!files.repair(file)) throw;
  }
  return open_safetensors(*path);
}

}  // namespace

Checkpoint open_checkpoint(const ModelFiles& files) {
  const auto path = files.first_of({kWhole, kIndex});
  if (!path) {
    fail(
        "{} has neither {} nor {}. plait reads only safetensors weights; transformers converts "
        "others with save_pretrained().",
        files.name(), kWhole, kIndex);
  }
  if (path->filename() == kWhole) return open_file(files, kWhole);

  Checkpoint checkpoint{path->string()};
  for (const auto& [file, tensors] : read_index(*path)) {
    // The index has the last word where two shards hold a tensor of one name.
    Checkpoint shard = open_file(files, file);
    for (const std::string& tensor : tensors) {
      checkpoint.tensors.insert(shard.tensors.extract(tensor));
    }
  }
  return checkpoint;
}

}  // namespace plait::formats
