// mlc-chat-config.json, as the config that families read.
#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "formats/json_file.h"
#include "formats/mlc/model.h"
#include "formats/mlc/shards.h"
#include "formats/packed/scheme.h"

namespace plait::formats::mlc {
namespace {

constexpr Config::Range kLengthRange{-1, 1 << 24};  // -1 is for none.

constexpr std::string_view kFamilies[] = {
    "gemma",   "gemma2", "gemma3", "gemma3_text", "gpt2",      "gpt_neox", "llama",    "mistral",
    "mixtral", "olmo2",  "phi3",   "qwen2",       "qwen2_moe", "qwen3",    "qwen3_moe"};

std::string read_family(const Config& file) {
  std::string family = file.text("model_type");
  std::string known;
  for (const std::string_view each : kFamilies) {
    if (each == family) return family;
    known.append(known.empty() ? "" : ", ").append(each);
  }
  file.unsupported("model_type", known + " in MLC's format");
}

bool has_windows(const std::string& family) {
  return family == "mistral" || family == "mixtral" || family.starts_with("gemma3");
}

// Later sections win. MLC writes 0 or -1 for a size that is not set.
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

void add_context(const Config& file, const std::string& family, Json& config) {
  const int window = file.integer("sliding_window_size", kLengthRange, -1);
  if (family.starts_with("gemma3")) {
    const Json stated = config.value("sliding_window_size", Json());
    if (!stated.is_null() && config["sliding_window"].is_null()) config["sliding_window"] = stated;
  } else if (has_windows(family)) {
    config["sliding_window"] = window > 0 ? Json(window) : Json();
  }

  // Phi-3 keeps the trained length, which its RoPE depends on.
  const char* key = family == "gpt2" ? "n_positions" : "max_position_embeddings";
  if (family == "phi3" && config.contains(key)) return;
  if (const int context = file.integer("context_window_size", kLengthRange, -1); context > 0) {
    config[key] = context;
  } else if (config.contains("context_window_size")) {
    config[key] = Json(config["context_window_size"]);
  } else if (window > 0 && !has_windows(family)) {
    config[key] = window;
  }
}

}  // namespace

std::optional<std::filesystem::path> find_chat_config(const ModelFiles& files) {
  if (files.is_gguf()) return std::nullopt;
  // A few keep the original config.json. Asking the hub about every model would slow all the rest.
  const bool is_likely =
      files.is_folder() ? find_index(files).has_value() : files.name().ends_with("-MLC");
  auto path = is_likely ? files.first_of({kChatConfig, "config.json"})
                        : files.first_of({"config.json", kChatConfig});
  if (path && path->filename() != kChatConfig) path.reset();
  return path;
}

Config make_config(const std::filesystem::path& chat_config) {
  const Json document = read_bounded_json(chat_config);
  const Config file(document, chat_config.string());
  const std::string family = read_family(file);
  Json config = flatten(file);
  config["model_type"] = family;
  config[std::string(packed::kMlcQuantization)] = packed::mlc_scheme(file, "quantization").name;
  if (file.has("vocab_size")) config["vocab_size"] = document["vocab_size"];
  if (config.contains("position_embedding_base")) {
    config["rope_theta"] = Json(config["position_embedding_base"]);
  }
  if (family.starts_with("gemma")) config["hidden_activation"] = "gelu_pytorch_tanh";
  add_context(file, family, config);

  Json generation = Json::object();
  for (const char* key : {"temperature", "top_p", "repetition_penalty"}) {
    if (file.has(key)) generation[key] = document[key];
  }
  config["generation_config"] = std::move(generation);
  return {std::move(config), chat_config.string()};
}

void warn_of_unused_settings(const std::filesystem::path& chat_config) {
  const Config file = Config::read(chat_config);
  const auto warn = [&](std::string_view key, std::string_view reason) {
    log::warning("{} sets {}, which is not used: {}.", chat_config.string(), key, reason);
  };
  for (const char* key : {"presence_penalty", "frequency_penalty"}) {
    if (file.number(key, {-2, 2}, 0) != 0) warn(key, "only a request can set it");
  }
  if (file.integer("sliding_window_size", kLengthRange, -1) <= 0) return;
  if (!has_windows(read_family(file))) {
    warn("sliding_window_size", "this family attends to its whole context");
  } else if (file.integer("attention_sink_size", kLengthRange, -1) > 0) {
    warn("attention_sink_size", "a window holds the latest tokens only, as it did in training");
  }
}

}  // namespace plait::formats::mlc
