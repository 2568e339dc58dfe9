#include "formats/embedding_settings.h"

#include <array>
#include <climits>
#include <span>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "formats/json_file.h"
#include "formats/unread_keys.h"

namespace plait::formats {
namespace {

constexpr std::string_view kModulesFile = "modules.json";

constexpr std::string_view kEmbeddingCure = "The vectors may differ without it";

// Each of the next five lists is for one file.
constexpr HarmlessKey kHarmlessModuleKeys[] = {{"idx"}, {"name"}, {"path"}, {"kwargs"}};

constexpr HarmlessKey kHarmlessPoolingKeys[] = {{"*embedding_dimension"},
                                                {"pooling_output_dimension"},
                                                {"pooling_mode_*", "false"},
                                                {"module_input_name", R"("causal_logits")"}};

constexpr HarmlessKey kHarmlessNormalizeKeys[] = {
    {"module_input_name", R"("sentence_embedding")"},
    {"module_output_name", R"("sentence_embedding")"}};

// clang-format off
constexpr HarmlessKey kHarmlessTransformerKeys[] = {
    {"transformer_task", R"("feature-extraction")"},
    {"module_output_name", R"("token_embeddings")"}, {"modality_config.*.method", R"("forward")"},
    {"modality_config.*.method_output_name", R"("last_hidden_state")"}, {"modality_config.*image*"},
    {"modality_config.*audio*"}, {"modality_config.*video*"},
    // These choose how PyTorch loads and batches the model.
    {"backend"}, {"unpad_inputs"}, {"*args.trust_remote_code"}, {"*args.*dtype"},
    {"*args.attn_implementation"}, {"*args.device_map"}, {"*args.add_pooling_layer"},
    {"*args.use_cache"}, {"*args.use_fast"}, {"*args.padding_side"},
    // These say how to cut a long text, which plait refuses instead.
    {"query_length"}, {"document_length"}, {"*args.truncation_side"},
    {"processing_kwargs.text.truncation"}, {"processing_kwargs.chat_template.restore_suffix"},
};
// clang-format on

constexpr HarmlessKey kHarmlessSentenceModelKeys[] = {{"__version__"},
                                                      {"requirements"},
                                                      {"similarity_fn_name"},
                                                      {"prompts"},
                                                      {"prompts.*"},
                                                      {"keep_in_fp32_modules"},
                                                      {"model_type", R"("SentenceTransformer")"}};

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
  constexpr size_t kMaxModules = 16;
  const Json list = read_bounded_json(path);
  std::vector<Config> modules;
  for (const Json& entry : list) {
    if (!list.is_array() || !entry.is_object()) fail("{} must list objects.", path.string());
    const size_t place = modules.size();
    const Config& module = modules.emplace_back(entry, path.string());
    const auto is = [&](std::string_view name) { return is_module(module, name); };
    const bool follows_the_last = place > 0 && (is_module(modules[place - 1], "Normalize") ||
                                                is_module(modules[place - 1], "LogitScore"));
    const bool fits = place == 0   ? is("Transformer")
                      : place == 1 ? is("Pooling") || is("LogitScore")
                                   : is("Dense") || is("LayerNorm") || is("Normalize");
    if (!fits || follows_the_last || place == kMaxModules) {
      module.unsupported("type",
                         "Transformer, then LogitScore, or Pooling with any Dense and LayerNorm "
                         "modules and perhaps Normalize");
    }
  }
  if (!modules.empty() && !modules[0].text("path", "").empty()) {
    modules[0].unsupported("path", "a Transformer in the model's own folder");
  }
  return modules;
}

Pooling read_pooling(const Config& config) {
  std::vector<std::string> modes = config.texts("pooling_mode");
  for (const auto& [key, mode] : kPoolingSwitches) {
    if (config.flag(key, false) && !config.has("pooling_mode")) modes.emplace_back(mode);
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

// The sections come under a newer and an older name. Opening one has each of its keys accounted
// for.
std::optional<Config> open_arguments(const Config& transformer, const char* name,
                                     const char* older_name) {
  std::optional<Config> section = transformer.section(name);
  std::optional<Config> older = transformer.section(older_name);
  return older ? older : section;
}

std::optional<int> read_trained_tokens(const ModelFiles& files, const Config& transformer) {
  // A tokenizer with no limit states a huge one.
  constexpr Config::Range kRange{1, 1e300};
  double length =
      read_if_present(files, "tokenizer_config.json").number("model_max_length", kRange, INT_MAX);
  length = transformer.number("max_seq_length", kRange, length);
  if (const auto arguments = open_arguments(transformer, "processor_kwargs", "tokenizer_args")) {
    length = arguments->number("model_max_length", kRange, length);
  }
  const auto processing = transformer.section("processing_kwargs");
  if (const auto text = processing ? processing->section("text") : std::nullopt) {
    length = text->number("max_length", kRange, length);
  }
  return length < INT_MAX ? std::optional(static_cast<int>(length)) : std::nullopt;
}

// sentence-transformers lists the modality `message` for a model whose tokenizer has a chat
// template, and then sends every text through that template.
void read_chat_settings(const Config& transformer, EmbeddingSettings& settings) {
  const auto modalities = transformer.section("modality_config");
  const auto message = modalities ? modalities->section("message") : std::nullopt;
  if (modalities && !modalities->section("text") && !message) {
    transformer.unsupported("modality_config", "models that take text");
  }
  if (message) {
    settings.chat = EmbeddingSettings::Chat::always;
    settings.message_format = message->text("format", "auto");
  }

  const auto processing = transformer.section("processing_kwargs");
  const auto arguments = processing ? processing->section("chat_template") : std::nullopt;
  if (!arguments) return;
  settings.add_generation_prompt = arguments->flag("add_generation_prompt", false);
  if (arguments->has("enable_thinking")) {
    settings.template_kwargs_json =
        dump_json({{"enable_thinking", arguments->flag("enable_thinking", true)}});
  }
}

void read_prompts(const Config& model, EmbeddingSettings& settings) {
  if (const std::optional<Config> prompts = model.section("prompts")) {
    const Json all = prompts->to_json();
    for (const auto& entry : all.items()) {
      if (entry.value().is_string()) settings.prompts[entry.key()] = prompts->text(entry.key());
    }
  }
  if (!model.has("default_prompt_name")) return;
  const auto found = settings.prompts.find(model.text("default_prompt_name"));
  if (found == settings.prompts.end()) model.refuse("default_prompt_name", "is not among prompts");
  settings.prompt = found->second;
}

void read_logit_score(const Config& config, EmbeddingSettings& settings) {
  constexpr Config::Range kIdRange{0, INT_MAX};
  settings.pooling = Pooling::last_token;
  settings.score = EmbeddingSettings::Score::token_logits;
  settings.true_token = config.integer("true_token_id", kIdRange);
  if (config.has("false_token_id"))
    settings.false_token = config.integer("false_token_id", kIdRange);
}

void read_own_section(const Config& section, EmbeddingSettings& settings) {
  settings.pooling = read_pooling(section);
  settings.normalize = true;  // As llama.cpp's server and MLC's do.
  for (const int width : section.integers("dense", {1, 1 << 16})) {
    settings.modules.push_back(
        {HeadModule::Kind::dense, head_module_name(settings.modules.size()), "", width});
  }
  if (section.has("true_token_id")) read_logit_score(section, settings);
  if (section.flag("two_labels", false)) settings.score = EmbeddingSettings::Score::two_labels;
}

EmbeddingSettings settings_without_modules(const ModelFiles& files, const Config& model_config) {
  const std::vector<std::string> architectures = model_config.texts("architectures");
  const bool is_causal = !architectures.empty() && architectures[0].ends_with("ForCausalLM");
  EmbeddingSettings settings{.pooling = is_causal ? Pooling::last_token : Pooling::mean,
                             .normalize = false};
  if (!files.is_gguf()) {
    settings.trained_tokens = read_trained_tokens(files, Config(Json::object(), ""));
  }
  if (is_sequence_classifier(model_config)) {
    settings.score = EmbeddingSettings::Score::classifier;
  } else if (const auto section = model_config.section(kEmbeddingSection)) {
    read_own_section(*section, settings);
  } else {
    settings.chat = EmbeddingSettings::Chat::if_it_has_a_template;
    log::info(
        "{} has no modules.json, so a vector is {}, not normalized, as in sentence-transformers.",
        files.name(),
        is_causal ? "the last token's hidden state" : "the mean of the hidden states");
  }
  return settings;
}

// Returns the config of the second module, if there is one.
std::optional<Config> read_head(const ModelFiles& files, std::span<const Config> modules,
                                EmbeddingSettings& settings) {
  using Kind = HeadModule::Kind;
  if (modules.size() == 1) {
    settings.score = EmbeddingSettings::Score::classifier;
    return std::nullopt;
  }
  Config second = read_module_config(files, modules[1].text("path"));
  if (is_module(modules[1], "LogitScore")) {
    read_logit_score(second, settings);
    return second;
  }
  settings.pooling = read_pooling(second);
  settings.pools_prompts = second.flag("include_prompt", true);
  if (!settings.pools_prompts && !settings.prompt.empty()) {
    second.unsupported("include_prompt", "true, for a model with a default prompt");
  }
  for (const Config& module : modules.subspan(2)) {
    if (settings.reranks()) module.unsupported("type", "no module after the one that gives scores");
    if (is_module(module, "Normalize")) break;
    settings.modules.push_back(
        read_head_module(is_module(module, "Dense") ? Kind::dense : Kind::layer_norm, files,
                         module.text("path"), settings.modules.size()));
    if (settings.modules.back().gives_score) settings.score = EmbeddingSettings::Score::modules;
  }
  return second;
}

// These say what the modules already have, or how a score is shown. A reply always has its sigmoid.
void ignore_what_rerankers_add(const Config& transformer, const Config& model) {
  for (const char* key : {"transformer_task", "module_output_name", "modality_config"}) {
    transformer.ignore(key);
  }
  for (const char* key : {"model_type", "activation_fn"}) model.ignore(key);
}

}  // namespace

bool is_sequence_classifier(const Config& model_config) {
  const std::vector<std::string> classes = model_config.texts("architectures");
  return !classes.empty() && classes[0].ends_with("ForSequenceClassification");
}

bool has_embedding_settings(const ModelFiles& files, const Config& model_config) {
  return model_config.has(kEmbeddingSection) ||
         (!files.is_gguf() && files.find_optional(kModulesFile));
}

EmbeddingSettings read_embedding_settings(const ModelFiles& files, const Config& model_config) {
  model_config.ignore(kEmbeddingSection);
  // Under HF_HUB_OFFLINE, this throws unless the model is known to lack the file.
  const auto path = files.is_gguf() ? std::nullopt : files.first_of({kModulesFile});
  if (!path) return settings_without_modules(files, model_config);
  const std::vector<Config> modules = read_modules(*path);
  if (modules.size() < (is_sequence_classifier(model_config) ? 1U : 2U)) {
    fail("{} must list a Transformer and a Pooling module.", path->string());
  }

  const Config transformer = read_if_present(files, "sentence_bert_config.json");
  const Config model = read_if_present(files, "config_sentence_transformers.json");
  if (model.has("truncate_dim")) model.unsupported("truncate_dim", "dimensions in a request");

  EmbeddingSettings settings{.pooling = Pooling::first_token,
                             .normalize = is_module(modules.back(), "Normalize"),
                             .trained_tokens = read_trained_tokens(files, transformer),
                             .lowercase = transformer.flag("do_lower_case", false)};
  read_prompts(model, settings);
  read_chat_settings(transformer, settings);
  const std::optional<Config> second = read_head(files, modules, settings);
  if (settings.reranks()) ignore_what_rerankers_add(transformer, model);
  if (keeps_unknown_keys(path->parent_path())) return settings;

  for (const Config& module : modules) {
    refuse_unread_keys(module, kHarmlessModuleKeys, kEmbeddingCure);
  }
  open_arguments(transformer, "model_kwargs", "model_args");
  open_arguments(transformer, "config_kwargs", "config_args");
  refuse_unread_keys(transformer, kHarmlessTransformerKeys, kEmbeddingCure);
  if (second) refuse_unread_keys(*second, kHarmlessPoolingKeys, kEmbeddingCure);
  refuse_unread_keys(model, kHarmlessSentenceModelKeys, kEmbeddingCure);
  if (const std::string folder = modules.back().text("path", "");
      settings.normalize && !folder.empty()) {
    refuse_unread_keys(read_if_present(files, folder + "/config.json"), kHarmlessNormalizeKeys,
                       kEmbeddingCure);
  }
  return settings;
}

}  // namespace plait::formats
