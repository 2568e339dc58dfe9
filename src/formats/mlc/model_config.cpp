// mlc-chat-config.json, as the config that families read.
#include "base/error.h"
#include "base/json.h"
#include "formats/json_file.h"
#include "formats/mlc/families/family.h"
#include "formats/mlc/model.h"
#include "formats/mlc/shards.h"
#include "formats/packed/scheme.h"
#include "formats/unread_keys.h"
#include "formats/vision/tower_files.h"

namespace plait::formats::mlc {
namespace {

constexpr Config::Range kLengthRange{-1, 1 << 24};  // -1 is for none.

constexpr const char* kSamplingKeys[] = {"temperature", "top_p", "repetition_penalty",
                                         "presence_penalty", "frequency_penalty"};

// clang-format off
constexpr HarmlessKey kHarmlessChatConfigKeys[] = {
    // These describe MLC's compiled library and its cache.
    {"version"}, {"prefill_chunk_size"}, {"max_batch_size"}, {"tensor_parallel_shards"},
    {"pipeline_parallel_stages"}, {"disaggregation"}, {"model_lib"}, {"model_name"},
    {"model_category"}, {"local_id"}, {"num_shards"}, {"use_presharded_weights"},
    {"model_task", R"("chat")"},
    // The tokenizer's own files say these.
    {"tokenizer_files"}, {"tokenizer_info"}, {"token_table_postproc_method"}, {"bos_token_id"},
    {"pad_token_id"}, {"active_vocab_size"},
    // Old files have these, and MLC no longer reads them.
    {"mean_gen_len"}, {"max_gen_len"}, {"shift_fill_factor"}, {"max_window_size"},
};
// clang-format on

// Merges the nested sections into one object, in which later ones win. MLC writes 0 or -1 for a
// size that is not set.
Json flatten(const Config& file) {
  const std::optional<Config> model = file.section("model_config");
  if (!model) file.refuse("model_config", "is missing. Convert the model again with a newer MLC");
  const std::optional<Config> text = model->section("text_config");
  Json config = Json::object();
  for (const auto& section : {text ? text->section("kwargs") : std::nullopt, model, text}) {
    const Json settings = section ? section->to_json() : Json::object();
    for (const auto& entry : settings.items()) {
      const Json& value = entry.value();
      if (!value.is_number() || value.get<double>() > 0) config[entry.key()] = value;
    }
  }
  for (const char* key : {"text_config", "kwargs", "dtype", "quantization_config"})
    config.erase(key);
  return config;
}

void add_context(const Config& file, const Family& family, Json& config) {
  const std::string key(family.context_key);
  const int window = stated_window(file);
  if (const int context = file.integer("context_window_size", kLengthRange, -1); context > 0) {
    config[key] = context;
  } else if (config.contains("context_window_size")) {
    config[key] = Json(config["context_window_size"]);
  } else if (window > 0 && !family.has_windows) {
    config[key] = kEndlessContext;
  }
}

void add_imposed_window(const Config& file, const Family& family, Json& config) {
  const int window = stated_window(file);
  const int sinks = file.integer("attention_sink_size", kLengthRange, -1);
  config.erase("attention_sink_size");
  if (window <= 0) return;
  if (sinks >= window) {
    file.refuse("attention_sink_size",
                fmt::format("is {}, but must be less than sliding_window_size, {}", sinks, window));
  }
  if (!family.has_windows) config[std::string(kImposedWindow)] = window;
  if (sinks > 0) config[std::string(kSinkTokens)] = sinks;
}

}  // namespace

std::optional<std::filesystem::path> find_chat_config(const ModelFiles& files) {
  if (files.is_gguf()) return std::nullopt;
  // A few MLC folders keep the original config.json too. Asking the hub for both files would slow
  // the start of every other model, so the name decides which comes first.
  const bool is_likely =
      files.is_folder() ? find_index(files).has_value() : files.repository().ends_with("-MLC");
  auto path = is_likely ? files.first_of({kChatConfig, "config.json"})
                        : files.first_of({"config.json", kChatConfig});
  if (path && path->filename() != kChatConfig) path.reset();
  return path;
}

Config make_config(const std::filesystem::path& chat_config) {
  const Json document = read_bounded_json(chat_config);
  const Config file(document, chat_config.string());
  const Family& family = find_family(file);
  Json config = flatten(file);
  config["model_type"] = family.name;
  config[std::string(packed::kMlcQuantization)] = packed::mlc_scheme(file, "quantization").name;
  if (file.has("vocab_size")) config["vocab_size"] = document["vocab_size"];
  if (config.contains("position_embedding_base")) {
    config["rope_theta"] = Json(config["position_embedding_base"]);
  }
  add_context(file, family, config);
  add_imposed_window(file, family, config);
  if (family.finish) family.finish(file, config);

  // What remains of model_config is accounted for as a config.json is.
  for (const char* key : {"position_embedding_base", "context_window_size", "is_text_model"})
    config.erase(key);
  for (const HarmlessKey& key : kHarmlessChatConfigKeys) config.erase(std::string(key.pattern));

  // Other functions follow these.
  for (const char* key : kSamplingKeys) file.ignore(key);
  for (const char* key :
       {"model_config", "vocab_size", "context_window_size", "conv_template", "eos_token_id"}) {
    file.ignore(key);
  }
  refuse_unread_keys(file, kHarmlessChatConfigKeys,
                     "Name the Hugging Face model that it was converted from");
  Config made(std::move(config), chat_config.string());
  packed::find_scheme(made);  // It reads the keys that describe the quantization.
  return made;
}

std::optional<Config> make_tower_config(const std::filesystem::path& chat_config) {
  const Config file = Config::read(chat_config);
  const Family& family = find_family(file);
  if (!family.tower) return std::nullopt;
  Json config = {{"model_type", family.name}, {kStatedSection, {{"source", "MLC"}}}};
  family.tower(file.to_json()["model_config"], config);
  return Config(std::move(config), chat_config.string());
}

std::optional<std::filesystem::path> chat_config_of(const ModelFiles& files, const Config& config) {
  return config.has(packed::kMlcQuantization) ? files.find_optional(kChatConfig) : std::nullopt;
}

Json generation_settings(const std::filesystem::path& chat_config) {
  const Json file = Config::read(chat_config).to_json();
  Json settings = Json::object();
  for (const char* key : kSamplingKeys) {
    if (file.contains(key)) settings[key] = file[key];
  }
  return settings;
}

}  // namespace plait::formats::mlc
