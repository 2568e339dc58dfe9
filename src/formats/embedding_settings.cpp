#include "formats/embedding_settings.h"

#include <array>
#include <climits>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "formats/config.h"
#include "formats/json_file.h"

namespace plait::formats {
namespace {

constexpr std::string_view kModulesFile = "modules.json";

// Older files have a switch for each mode.
constexpr std::array<std::pair<const char*, const char*>, 6> kPoolingSwitches = {{
    {"pooling_mode_cls_token", "cls"},
    {"pooling_mode_max_tokens", "max"},
    {"pooling_mode_mean_tokens", "mean"},
    {"pooling_mode_mean_sqrt_len_tokens", "mean_sqrt_len_tokens"},
    {"pooling_mode_weightedmean_tokens", "weightedmean"},
    {"pooling_mode_lasttoken", "lasttoken"},
}};

Config read_if_present(const ModelFiles& files, std::string_view file) {
  const auto path = files.find_optional(file);
  return path ? Config::read(*path) : Config(Json::object(), std::string(file));
}

// A class keeps its name when the library moves it to another package.
bool is_module(const Config& module, std::string_view name) {
  const std::string type = module.text("type");
  return type.starts_with("sentence_transformers.") && type.substr(type.rfind('.') + 1) == name;
}

std::vector<Config> read_modules(const std::filesystem::path& path) {
  constexpr std::array kOrder = {"Transformer", "Pooling", "Normalize"};
  const Json list = read_bounded_json(path);
  std::vector<Config> modules;
  for (const Json& entry : list) {
    if (!list.is_array() || !entry.is_object()) fail("{} must list objects.", path.string());
    const size_t place = modules.size();
    const Config& module = modules.emplace_back(entry, path.string());
    if (place == kOrder.size() || !is_module(module, kOrder[place])) {
      module.unsupported("type", "Transformer, then Pooling, then perhaps Normalize");
    }
  }
  if (modules.size() < 2) fail("{} must list a Transformer and a Pooling module.", path.string());
  if (!modules[0].text("path", "").empty()) {
    modules[0].unsupported("path", "a Transformer in the model's own folder");
  }
  return modules;
}

Pooling read_pooling(const Config& config) {
  std::vector<std::string> modes = config.texts("pooling_mode");
  for (const auto& [key, mode] : kPoolingSwitches) {
    if (!config.has("pooling_mode") && config.flag(key, false)) modes.emplace_back(mode);
  }
  std::string named;
  for (const std::string& mode : modes) named += (named.empty() ? "" : " and ") + mode;
  if (named.empty() || named == "mean") return Pooling::mean;
  if (named == "cls") return Pooling::first_token;
  if (named == "lasttoken") return Pooling::last_token;
  config.refuse("pooling_mode",
                fmt::format("is {}, which plait does not support. It supports one of mean, cls and "
                            "lasttoken",
                            text_excerpt(named)));
}

std::optional<int> read_trained_tokens(const ModelFiles& files, const Config& transformer) {
  if (transformer.has("max_seq_length")) return transformer.integer("max_seq_length", {1, INT_MAX});
  // A tokenizer with no limit states a huge one.
  const double length = read_if_present(files, "tokenizer_config.json")
                            .number("model_max_length", {1, 1e300}, INT_MAX);
  return length < INT_MAX ? std::optional(static_cast<int>(length)) : std::nullopt;
}

std::string read_default_prompt(const Config& model) {
  if (!model.has("default_prompt_name")) return "";
  const std::string name = model.text("default_prompt_name");
  const std::optional<Config> prompts = model.section("prompts");
  if (!prompts || !prompts->has(name)) model.refuse("default_prompt_name", "is not among prompts");
  return prompts->text(name);
}

}  // namespace

bool has_embedding_settings(const ModelFiles& files) {
  return !files.is_gguf() && files.find_optional(kModulesFile);
}

std::optional<EmbeddingSettings> read_embedding_settings(const ModelFiles& files) {
  const auto path = files.find_optional(kModulesFile);
  if (!path) return std::nullopt;
  const std::vector<Config> modules = read_modules(*path);

  const std::string pooling_file = modules[1].text("path") + "/config.json";
  const auto pooling_path = files.first_of({pooling_file});
  if (!pooling_path) {
    fail("{} lacks {}, which {} names.", files.name(), text_excerpt(pooling_file), kModulesFile);
  }
  const Config pooling = Config::read(*pooling_path);

  const Config transformer = read_if_present(files, "sentence_bert_config.json");
  if (constexpr auto kTask = "feature-extraction";
      transformer.text("transformer_task", kTask) != kTask) {
    transformer.unsupported("transformer_task", kTask);
  }
  if (transformer.section("processing_kwargs")) transformer.unsupported("processing_kwargs", "{}");

  const Config model = read_if_present(files, "config_sentence_transformers.json");
  if (model.has("truncate_dim")) model.unsupported("truncate_dim", "dimensions in a request");
  const std::string prompt = read_default_prompt(model);
  if (!prompt.empty() && !pooling.flag("include_prompt", true)) {
    pooling.unsupported("include_prompt", "true, for a model with a default prompt");
  }
  return EmbeddingSettings{.pooling = read_pooling(pooling),
                           .normalize = modules.size() == 3,
                           .trained_tokens = read_trained_tokens(files, transformer),
                           .lowercase = transformer.flag("do_lower_case", false),
                           .prompt = prompt};
}

}  // namespace plait::formats
