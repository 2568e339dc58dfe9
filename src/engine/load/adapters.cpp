#include "engine/load/adapters.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.h"
#include "formats/json_file.h"
#include "formats/lora/adapter_set.h"
#include "formats/text_files.h"

namespace plait::engine {

void attach_adapters(const EngineConfig& config, ModelSet& models) {
  if (config.lora_modules.empty()) return;
  ModelSpec& generator = models.served();
  std::vector<formats::lora::Adapter> adapters;
  for (const LoraModule& module : config.lora_modules) {
    const formats::ModelFiles files(module.path);
    adapters.emplace_back(files);
    generator.adapters.push_back(
        {module.path, formats::has_tokenizer_files(files) || formats::find_template_folder(files),
         generator.vision && adapters.back().changes_tower()});
  }
  generator.adapter_set = std::make_shared<formats::lora::AdapterSet>(adapters, generator.program);
  // Programs that share weights must list the same ones.
  if (ModelSpec* drafter = models.find(ModelRole::drafter); drafter && drafter->borrows_weights) {
    drafter->program = generator.program;
  }
}

int count_own_text_files(const ModelSpec& model) {
  return static_cast<int>(
      std::ranges::count_if(model.adapters, &ModelSpec::Adapter::has_text_files));
}

NamedAdapters::NamedAdapters(const EngineConfig& config, const ModelSpec& model,
                             const TextProcessor& base)
    : base_(base) {
  for (size_t index = 0; index < model.adapters.size(); ++index) {
    const LoraModule& module = config.lora_modules[index];
    names_.push_back(module.name);
    if (model.adapters[index].changes_tower) changers_of_tower_.push_back(module.name);
    std::optional<TextProcessor>& own = processors_.emplace_back();
    if (!model.adapters[index].has_text_files) continue;
    EngineConfig as_if_merged = config;
    as_if_merged.lora = module.path;
    // Sampling, masks and drafts are the same for all requests, and go by the model's tokens.
    if (own.emplace(model, as_if_merged).tokenizer().same_vocabulary(base.tokenizer())) continue;
    fail(
        "The tokenizer in {} has other tokens than the model's, so --lora-modules cannot take the "
        "adapter. Check that it was trained on this model, or merge it with --lora.",
        module.path);
  }
}

int NamedAdapters::number_of(std::string_view name) const {
  if (name.empty()) return backend::kNoAdapter;
  const auto found = std::ranges::find(names_, name);
  if (found != names_.end()) return static_cast<int>(found - names_.begin()) + 1;
  reject("adapter", "There is no adapter named {}. {}", formats::text_excerpt(name),
         names_.empty() ? "--lora-modules adds some."
                        : fmt::format("--lora-modules has: {}.", fmt::join(names_, ", ")));
}

void NamedAdapters::check_takes_images(std::string_view name) const {
  if (std::ranges::count(changers_of_tower_, name) == 0) return;
  reject("adapter",
         "The adapter {} changes the vision tower, which --lora-modules cannot follow, so it takes "
         "only text. Merge it with --lora.",
         name);
}

const TextProcessor& NamedAdapters::processor(int number) const {
  return number != backend::kNoAdapter && processors_[number - 1] ? *processors_[number - 1]
                                                                  : base_;
}

}  // namespace plait::engine
