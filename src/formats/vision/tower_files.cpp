#include "formats/vision/tower_files.h"

#include <set>
#include <vector>

#include "base/error.h"
#include "formats/converted/manifest.h"
#include "formats/gguf/mmproj/choice.h"
#include "formats/gguf/mmproj/mmproj.h"
#include "formats/mlc/model.h"
#include "formats/settings_files.h"
#include "formats/tensor_checks.h"
#include "formats/vision/tower_tensors.h"

namespace plait::formats {
namespace {

std::optional<TowerFiles> tower_in_mmproj(const ModelFiles& model, const Config& text,
                                          const MmprojChoice& choice) {
  const std::optional<gguf::Mmproj> found =
      choice.named.empty() ? gguf::find_mmproj(model, text, choice.prefers_f32)
                           : gguf::open_named_mmproj(model, text, choice.named);
  if (!found) return std::nullopt;
  const auto open = [files = found->files, file = found->file] {
    return gguf::make_tower_checkpoint(files.download_gguf_file(file));
  };
  return TowerFiles{found->config, found->files, found->file, open};
}

std::optional<Config> find_wrapper_config(const ModelFiles& files, const Config& text) {
  if (converted::is_converted(text)) return text.section(kTowerSection);
  if (const auto path = mlc::chat_config_of(files, text)) return mlc::make_tower_config(*path);
  Config whole = text.root();
  if (!whole.has("vision_config") && !whole.has("img_processor")) return std::nullopt;
  return whole;
}

}  // namespace

std::optional<std::filesystem::path> TowerFiles::find_processor_folder() const {
  std::optional<std::filesystem::path> folder;
  if (config.has(kStatedSection)) return folder;
  for (const std::string_view name : kProcessorFiles) {
    if (const auto path = files.find_optional(name)) folder = path->parent_path();
  }
  // It spells the image's special tokens.
  if (folder) files.find_optional("tokenizer_config.json");
  return folder;
}

// It compares modules, since a quantized one has other tensors than its weight.
bool TowerFiles::lacks_weights(std::span<const program::Weight> weights) const {
  if (config.has(kStatedSection)) return false;
  const std::vector<std::string> names = list_tensor_names(files.anew());
  const auto module_of = [](const std::string& name) { return name.substr(0, name.rfind('.')); };
  std::set<std::string> modules;
  for (const std::string& name : names) modules.insert(module_of(name_in_tower(name)));
  modules.erase("");
  if (modules.empty()) return !names.empty();
  for (const program::Weight& weight : weights) {
    const program::Tensor& tensor = weight.tensor;
    if (!tensor.constant.empty() || modules.contains(module_of(tensor.name))) continue;
    fail("{} has no tensor {}. For images, download the whole model again.", files.name(),
         tensor.name);
  }
  return false;
}

std::optional<TowerFiles> find_tower_files(const ModelFiles& files, const Config& text,
                                           const MmprojChoice& choice) {
  if (files.is_gguf()) return tower_in_mmproj(files, text, choice);
  if (!choice.named.empty()) {
    fail("--mmproj is for a GGUF model, and {} is not one. Leave that option out.", files.name());
  }
  const std::optional<Config> config = find_wrapper_config(files, text);
  if (!config) return std::nullopt;
  return TowerFiles{.config = *config, .files = files.anew(), .open_tensors = [files] {
                      return with_tower_names(open_checkpoint(files));
                    }};
}

}  // namespace plait::formats
