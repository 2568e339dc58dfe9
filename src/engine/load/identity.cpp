#include "engine/load/identity.h"

#include <algorithm>

#include "base/digest.h"
#include "base/file.h"
#include "engine/load/served_model.h"
#include "engine/load/sliding_window.h"
#include "engine/load/vision.h"
#include "engine/request_defaults.h"
#include "formats/converted/manifest.h"
#include "formats/generation_config.h"
#include "formats/lora/adapter.h"
#include "formats/settings_files.h"

namespace plait::engine {
namespace {

// A folder may hold much else, such as an optimizer's state or a job's output, so only the files
// that loading has asked for count.
void add_found_files(const formats::ModelFiles& files, Digest& model, Digest& templates) {
  if (!files.repository().empty()) return model.add(files.origin());
  if (files.is_folder()) {
    for (const std::string_view name : formats::kSettingsFiles) files.find_on_disk(name);
  }
  for (const auto& [name, path] : files.found()) {
    // A manifest changes with the checksum of an edited template. Its weights are added apart.
    if (name == formats::converted::kManifestFile) continue;
    const bool is_template = std::ranges::count(formats::kTemplateFiles, name) > 0;
    Digest& digest = is_template ? templates : model;
    digest.add(files.is_folder() ? name : "");  // A GGUF file may be renamed.
    digest.add(xxh3_of_file(path));
  }
}

void add_model_files(const ModelSpec& spec, Digest& model, Digest& templates) {
  namespace converted = formats::converted;
  const formats::ModelFiles& files = spec.files;
  if (files.is_folder() && converted::is_converted(spec.config)) {
    const converted::Manifest manifest = converted::read_manifest(files);
    for (const auto& [key, entry] : manifest.weights) {
      model.add(key);
      model.add(entry.extent.checksum);
    }
    if (manifest.version == 1) files.find_on_disk(converted::kWeightsFile);  // Its sums are weak.
  } else if (files.is_folder()) {
    spec.embedding ? spec.open_tensors() : formats::open_checkpoint(files);
  }
  add_found_files(files, model, templates);
}

void add_adapter_files(const std::string& path, Digest& adapter, Digest& templates) {
  if (path.empty()) return;
  const formats::ModelFiles files(path);
  [[maybe_unused]] const formats::lora::Adapter opened(files);
  add_found_files(files, adapter, templates);
}

template <class... Values>
std::uint64_t hash_of(const Values&... values) {
  Digest digest;
  (digest.add(values), ...);
  return digest.value();
}

std::uint64_t hash_of_generation_config(const std::string& choice) {
  if (choice == "auto") return 0;
  if (choice == "none") return hash_of(choice);
  return xxh3_of_file(formats::find_given_generation_config(choice));
}

}  // namespace

std::uint64_t identify_weights(const ModelSpec& model) {
  Digest weights;
  Digest templates;
  if (model.files.repository().empty()) {
    // The files that were found so far depend on the command, so they are looked for afresh.
    const ModelSpec spec = read_served_model({.model = model.files.name(),
                                              .quantization = model.quantization,
                                              .lora = model.lora,
                                              .text_only = true});
    add_model_files(spec, weights, templates);
  } else {
    add_found_files(model.files, weights, templates);  // Its name may be that of a folder too.
  }
  add_adapter_files(model.lora, weights, templates);
  return weights.value();
}

std::uint64_t identify_tower(const ModelSpec& model) {
  if (!model.vision) return 0;
  const formats::TowerFiles& tower = model.vision->files.value();
  Digest digest;
  digest.add(model.vision->format_name);
  if (!tower.files.repository().empty()) {
    digest.add(tower.files.origin());
    digest.add(tower.mmproj);
    return digest.value();
  }
  for (const auto& [name, path] : tower.files.found()) digest.add(xxh3_of_file(path));
  return digest.value();
}

std::uint64_t identify_adapter(const std::string& path) {
  Digest adapter;
  Digest templates;
  add_adapter_files(path, adapter, templates);
  return adapter.value();
}

Identity identify(const EngineConfig& config) {
  ModelSpec spec = read_served_model(config);
  const std::optional<ImposedWindow> window = find_imposed_window(config, spec);
  impose_window(window, spec);
  Digest model;
  Digest templates;
  add_model_files(spec, model, templates);

  Digest adapter;
  add_adapter_files(spec.lora, adapter, templates);
  for (const LoraModule& module : config.lora_modules) {
    adapter.add(module.name);
    add_adapter_files(module.path, adapter, templates);
  }

  std::error_code not_a_file;
  templates.add(std::filesystem::is_regular_file(config.chat_template, not_a_file)
                    ? read_text_file(config.chat_template)
                    : config.chat_template);

  Digest embedding;
  if (!config.embedding_model.empty()) {
    add_model_files(read_model_spec(config.embedding_model, std::nullopt), embedding, embedding);
  }

  const KvCacheDtype cache_type = config.kv_cache_dtype.value_or(
      spec.quantization == Quantization::f32 ? KvCacheDtype::f32 : KvCacheDtype::f16);
  const std::string defaults = describe_request_defaults(config.request_defaults);
  const int context = config.context_window_size.value_or(spec.hparams.max_context);
  return {.model = model.value(),
          .adapter = adapter.value(),
          .precision = hash_of(spec.format_name, static_cast<int>(cache_type)) ^
                       (window ? hash_of(window->tokens, window->sink_tokens) : 0),
          .generation_config = hash_of_generation_config(config.generation_config) ^
                               (defaults.empty() ? 0 : xxh3(defaults)),
          .chat_template = templates.value(),
          .context = hash_of(context),
          .kv_cache_size = hash_of(
              std::min(config.max_total_sequence_length.value_or(context), context) - context),
          .embedding_model = embedding.value(),
          .tower =
              spec.vision ? hash_of(identify_tower(spec), config.max_image_tokens.value_or(0)) : 0};
}

}  // namespace plait::engine
