#include "engine/runtime/model_options.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/error.h"
#include "base/strings.h"
#include "engine/options.h"
#include "formats/hub/model_name.h"
#include "formats/hub/settings.h"

namespace plait::engine {
namespace {

constexpr std::string_view kRuntimeWideFlags[] = {"--device",
                                                  "--threads",
                                                  "--memory-limit",
                                                  "--gpu-memory-utilization",
                                                  "--tensor-parallel-shards",
                                                  "--embedding-model"};

[[noreturn]] void refuse_same_name(std::string_view name) {
  fail<UsageError>("Two models are named {}. Leave one out, or rename one.", name);
}

bool has_options_for_one_generator(const EngineConfig& config) {
  return !config.lora_modules.empty() || !config.additional_models.empty() ||
         !config.chat_template.empty() || !config.mmproj.empty() ||
         (config.generation_config != "auto" && config.generation_config != "none");
}

ModelOptions read_model_options(const RuntimeConfig::Model& model, EngineConfig shared) {
  shared.model = model.model;
  ModelOptions options{.name = model.name.empty() ? model.model : model.name,
                       .shared = std::move(shared)};
  for (const std::string& assignment : split_list(model.overrides, ';')) {
    const size_t equals = assignment.find('=');
    const std::string flag = flag_of(trim(std::string_view(assignment).substr(0, equals)));
    if (std::ranges::count(kRuntimeWideFlags, flag) > 0) {
      fail<UsageError>("{} is for all models, so {} cannot have its own.", flag, model.model);
    }
    if (flag == "--served-model-name" && equals != assignment.npos) {
      options.name = trim(std::string_view(assignment).substr(equals + 1));
    } else {
      options.overrides += assignment + ';';
    }
  }
  const EngineConfig own = options.config();
  check_config(own);
  for (const LoraModule& module : own.lora_modules) options.adapters.push_back(module.name);
  if (std::ranges::count(options.adapters, options.name) > 0) refuse_same_name(options.name);
  if (options.name.empty()) fail<UsageError>("The served_model_name of {} is empty.", model.model);
  return options;
}

// A stray word on the command line must not pass for a model that failed to load.
void check_could_be_a_model(const std::string& model) {
  std::error_code ignored;
  if (std::filesystem::exists(model, ignored) ||
      formats::hub::parse_model_name(model, formats::hub::endpoint_from_environment())) {
    return;
  }
  fail<UsageError>(
      "\"{}\" is no model: it is neither a folder, nor a file, nor a Hugging Face name such as "
      "openai-community/gpt2.",
      model);
}

}  // namespace

EngineConfig ModelOptions::config() const {
  EngineConfig own = shared;
  apply_overrides(own, overrides);
  return own;
}

EngineConfig ModelOptions::config_among_others(const ModelSpec& model) const {
  EngineConfig own = shared;
  if (model.embedding) {
    if (has_options_for_one_generator(shared)) {
      fail<UsageError>(
          "--lora-modules, --additional-models, --chat-template, --generation-config and --mmproj "
          "are for the first model, but {} generates no text. Name it later, or use "
          "--model-overrides.",
          name);
    }
    own = {.model = shared.model,
           .mode = shared.mode,
           .device = shared.device,
           .quantization = shared.quantization,
           .lora = shared.lora,
           .context_window_size = shared.context_window_size,
           .threads = shared.threads,
           .auto_truncate = shared.auto_truncate};
  }
  const int longest = std::min(
      model.hparams.max_context,
      model.embedding ? model.embedding->trained_tokens.value_or(kMaxPoolTokens) : kMaxPoolTokens);
  if (own.context_window_size > longest) own.context_window_size = longest;
  apply_overrides(own, overrides);
  return own;
}

bool has_one_model(const RuntimeConfig& config) {
  return config.models.size() <= 1 && !config.on_demand && !config.allow_pull;
}

void add_model_overrides(RuntimeConfig& config, std::string_view model,
                         std::string_view overrides) {
  const auto found = std::ranges::find(config.models, model, &RuntimeConfig::Model::model);
  if (found == config.models.end()) {
    fail<UsageError>("--model-overrides names {}, which is not among the models. Spell it alike.",
                     model);
  }
  found->overrides += fmt::format(";{}", overrides);
}

EngineConfig without_first_models_options(EngineConfig config) {
  if (!config.additional_models.empty()) {
    config.additional_models.clear();
    config.speculative_mode.reset();
    config.spec_draft_length = 0;
    config.spec_tree_width = 0;
  }
  config.lora.clear();
  config.mmproj.clear();
  config.lora_modules.clear();
  config.chat_template.clear();
  config.embedding_model.clear();
  if (config.generation_config != "none") config.generation_config = "auto";
  return config;
}

std::vector<ModelOptions> named_models(const RuntimeConfig& config) {
  if (has_one_model(config)) {
    return {read_model_options(config.models.empty() ? RuntimeConfig::Model() : config.models[0],
                               config.options)};
  }
  if (config.options.tensor_parallel_shards > 1) {
    fail<UsageError>(
        "--tensor-parallel-shards splits one model. Name only that, without --on-demand, and start "
        "another server for the rest.");
  }
  EngineConfig first = config.options;
  first.embedding_model.clear();
  first.model = "any";
  check_config(first);
  const EngineConfig others = without_first_models_options(first);
  if (config.models.empty() && (!first.lora.empty() || has_options_for_one_generator(first))) {
    fail<UsageError>(
        "An adapter, a drafter, a tower, a chat template or a generation config suits one model. "
        "Name it.");
  }
  std::vector<RuntimeConfig::Model> models = config.models;
  if (!config.options.embedding_model.empty()) models.push_back({config.options.embedding_model});

  std::vector<ModelOptions> named;
  std::set<std::string> names;
  for (const RuntimeConfig::Model& model : models) {
    check_could_be_a_model(model.model);
    ModelOptions options = read_model_options(model, named.empty() ? first : others);
    if (!names.insert(options.name).second) refuse_same_name(options.name);
    for (const std::string& adapter : options.adapters) {
      if (!names.insert(adapter).second) refuse_same_name(adapter);
    }
    named.push_back(std::move(options));
  }
  return named;
}

}  // namespace plait::engine
