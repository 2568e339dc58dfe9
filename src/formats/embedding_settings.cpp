#include "formats/embedding_settings.h"

#include <array>
#include <climits>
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

constexpr HarmlessKey kHarmlessPoolingKeys[] = {
    {"*embedding_dimension"}, {"pooling_output_dimension"}, {"pooling_mode_*", "false"}};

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

constexpr HarmlessKey kHarmlessSentenceModelKeys[] = {
    {"__version__"}, {"requirements"}, {"similarity_fn_name"},
    {"prompts"},     {"prompts.*"},    {"model_type", R"("SentenceTransformer")"}};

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

std::string read_default_prompt(const Config& model) {
  if (!model.has("default_prompt_name")) return "";
  const std::string name = model.text("default_prompt_name");
  const std::optional<Config> prompts = model.section("prompts");
  if (!prompts || !prompts->has(name)) model.refuse("default_prompt_name", "is not among prompts");
  return prompts->text(name);
}

EmbeddingSettings settings_without_modules(const ModelFiles& files, const Config& model_config) {
  const std::vector<std::string> architectures = model_config.texts("architectures");
  const bool is_causal = !architectures.empty() && architectures[0].ends_with("ForCausalLM");
  log::info(
      "{} has no modules.json, so a vector is {}, not normalized, as in sentence-transformers.",
      files.name(), is_causal ? "the last token's hidden state" : "the mean of the hidden states");
  return {.pooling = is_causal ? Pooling::last_token : Pooling::mean,
          .normalize = false,
          .trained_tokens = read_trained_tokens(files, Config(Json::object(), "")),
          .chat = EmbeddingSettings::Chat::if_it_has_a_template};
}

}  // namespace

bool has_embedding_settings(const ModelFiles& files) {
  return !files.is_gguf() && files.find_optional(kModulesFile);
}

EmbeddingSettings read_embedding_settings(const ModelFiles& files, const Config& model_config) {
  // Under HF_HUB_OFFLINE, this throws unless the model is known to lack the file.
  const auto path = files.is_gguf() ? std::nullopt : files.first_of({kModulesFile});
  if (!path) return settings_without_modules(files, model_config);
  const std::vector<Config> modules = read_modules(*path);

  const std::string pooling_file = modules[1].text("path") + "/config.json";
  const auto pooling_path = files.first_of({pooling_file});
  if (!pooling_path) {
    fail("{} lacks {}, which {} names.", files.name(), text_excerpt(pooling_file), kModulesFile);
  }
  const Config pooling = Config::read(*pooling_path);

  const Config transformer = read_if_present(files, "sentence_bert_config.json");
  const Config model = read_if_present(files, "config_sentence_transformers.json");
  if (model.has("truncate_dim")) model.unsupported("truncate_dim", "dimensions in a request");

  EmbeddingSettings settings{.pooling = read_pooling(pooling),
                             .normalize = modules.size() == 3,
                             .trained_tokens = read_trained_tokens(files, transformer),
                             .lowercase = transformer.flag("do_lower_case", false),
                             .prompt = read_default_prompt(model)};
  read_chat_settings(transformer, settings);
  if (!pooling.flag("include_prompt", true) && !settings.prompt.empty()) {
    pooling.unsupported("include_prompt", "true, for a model with a default prompt");
  }
  if (keeps_unknown_keys(path->parent_path())) return settings;

  for (const Config& module : modules) {
    refuse_unread_keys(module, kHarmlessModuleKeys, kEmbeddingCure);
  }
  open_arguments(transformer, "model_kwargs", "model_args");
  open_arguments(transformer, "config_kwargs", "config_args");
  refuse_unread_keys(transformer, kHarmlessTransformerKeys, kEmbeddingCure);
  refuse_unread_keys(pooling, kHarmlessPoolingKeys, kEmbeddingCure);
  refuse_unread_keys(model, kHarmlessSentenceModelKeys, kEmbeddingCure);
  if (const std::string folder = modules.back().text("path", "");
      settings.normalize && !folder.empty()) {
    refuse_unread_keys(read_if_present(files, folder + "/config.json"), kHarmlessNormalizeKeys,
                       kEmbeddingCure);
  }
  return settings;
}

}  // namespace plait::formats
