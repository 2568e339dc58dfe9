#include "formats/generation_config.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "base/json.h"
#include "base/units.h"
#include "formats/gguf/generation.h"
#include "formats/json_file.h"
#include "formats/mlc/model.h"
#include "formats/unread_keys.h"

namespace plait::formats {
namespace {

constexpr char kGenerationFile[] = "generation_config.json";
constexpr double kMaxId = std::numeric_limits<TokenId>::max();

// The keys that parse_generation_settings() reads.
// clang-format off
constexpr std::string_view kFollowedGenerationKeys[] = {
    "temperature", "top_p", "top_k", "min_p", "typical_p", "epsilon_cutoff", "eta_cutoff",
    "repetition_penalty", "no_repeat_ngram_size", "suppress_tokens", "begin_suppress_tokens",
    "bad_words_ids", "sequence_bias", "stop_strings", "min_length", "min_new_tokens",
    "presence_penalty", "frequency_penalty", "penalty_last_n", "eos_token_id", "do_sample",
    "max_length", "max_new_tokens",
};
// clang-format on

// An entry with a value is a setting that plait lacks, at the value that turns it off.
// clang-format off
constexpr HarmlessKey kHarmlessGenerationKeys[] = {
    {"num_beams", "1"}, {"penalty_alpha", "0"}, {"guidance_scale", "1"}, {"token_healing", "false"},
    {"encoder_repetition_penalty", "1"}, {"encoder_no_repeat_ngram_size", "0"},
    {"force_bos_token_to_be_generated", "false"}, {"forced_bos_token_id", "null"},
    {"forced_eos_token_id", "null"}, {"force_words_ids", "null"}, {"constraints", "null"},
    {"exponential_decay_length_penalty", "null"}, {"watermarking_config", "null"},
    {"dola_layers", "null"}, {"top_h", "null"}, {"max_time", "null"},
    {"assistant_ensemble_weight", "null"},
    // llama.cpp's samplers. The thresholds matter only once the sampler is on.
    {"xtc_probability", "0"}, {"xtc_threshold"}, {"mirostat", "0"}, {"mirostat_tau"},
    {"mirostat_eta"},
    // These matter only to beam search or to an encoder-decoder model.
    {"early_stopping"}, {"length_penalty"}, {"num_beam_groups"}, {"diversity_penalty"},
    {"low_memory"}, {"decoder_start_token_id"},
    // A client that leaves `n` out expects one reply.
    {"num_return_sequences"},
    // The tokenizer decides these.
    {"bos_token_id"}, {"pad_token_id"}, {"unk_token_id"}, {"sep_token_id"}, {"cls_token_id"},
    {"mask_token_id"}, {"user_token_id"}, {"assistant_token_id"},
    {"bos_token"}, {"eos_token"}, {"pad_token"}, {"padding_side"},
    // These choose how transformers computes the tokens, and what it returns beside them.
    {"use_cache"}, {"cache_implementation"}, {"cache_config"}, {"max_cache_len"},
    {"compile_config"}, {"disable_compile"}, {"continuous_batching_config"}, {"prefill_chunk_size"},
    {"renormalize_logits"}, {"remove_invalid_values"}, {"output_scores"}, {"output_logits"},
    {"output_attentions"}, {"output_hidden_states"}, {"return_dict_in_generate"},
    {"return_legacy_cache"}, {"return_dict"}, {"use_mtp"}, {"is_assistant"},
    {"num_assistant_tokens*"}, {"assistant_confidence_threshold"}, {"assistant_early_exit"},
    {"*_lookbehind"}, {"prompt_lookup_num_tokens"}, {"max_matching_ngram_size"},
    {"speculation_type"}, {"output_router_logits"}, {"skip_special_tokens"},
    // Notes and loading arguments that tools leave behind.
    {"_*"}, {"*_version"}, {"trust_remote_code"}, {"attn_implementation"}, {"use_flash_attn*"},
    {"dtype"}, {"torch_dtype"}, {"device_map"}, {"chat_format"}, {"max_window_size"},
    {"max_sequence_length"}, {"model_max_length"}, {"unsloth_*"},
};
// clang-format on

// Some files write -1 for a token that the model lacks.
std::vector<TokenId> token_ids(const Config& config, std::string_view key) {
  std::vector<TokenId> ids = config.integers(key, {-1, kMaxId});
  std::erase(ids, -1);
  std::ranges::sort(ids);
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  return ids;
}

// Every sequence is compared with the end of the text for every token, hence the limit.
Json read_sequence_list(const Config& config, const char* key) {
  constexpr size_t kMaxSequences = 1 << 16;
  if (!config.has(key)) return Json::array();
  config.ignore(key);
  Json list = config.to_json()[key];
  if (!list.is_array() || list.size() > kMaxSequences) {
    config.refuse(key, fmt::format("must be a list of at most {} entries", kMaxSequences));
  }
  return list;
}

std::vector<TokenId> read_sequence(const Config& config, const char* key, const Json& ids) {
  const auto is_id = [](const Json& id) { return id.is_number_unsigned() && id <= kMaxId; };
  if (!ids.is_array() || ids.empty() || !std::all_of(ids.begin(), ids.end(), is_id)) {
    config.refuse(key, fmt::format("has {} where a list of token ids must be", excerpt(ids)));
  }
  return ids.get<std::vector<TokenId>>();
}

void read_token_rules(const Config& config, GenerationConfig& result) {
  result.suppress_tokens = token_ids(config, "suppress_tokens");
  result.begin_suppress_tokens = token_ids(config, "begin_suppress_tokens");
  result.no_repeat_ngram_size = config.integer("no_repeat_ngram_size", {0, 1024}, 0);
  for (const Json& ids : read_sequence_list(config, "bad_words_ids")) {
    result.bad_words_ids.push_back(read_sequence(config, "bad_words_ids", ids));
  }
  constexpr const char* kBias = "sequence_bias";
  for (const Json& pair : read_sequence_list(config, kBias)) {
    if (!pair.is_array() || pair.size() != 2 || !pair[1].is_number()) {
      config.refuse(kBias, fmt::format("has {} where [ids, bias] must be", excerpt(pair)));
    }
    const auto bias = static_cast<float>(std::clamp(pair[1].get<double>(), -1e30, 1e30));
    result.sequence_bias.emplace_back(read_sequence(config, kBias, pair[0]), bias);
  }
}

void read_stopping(const Config& config, GenerationConfig& result) {
  constexpr std::int64_t kMaxStopBytes = 64 * kKiB;
  result.stop_strings = config.texts("stop_strings");
  std::erase(result.stop_strings, "");
  std::int64_t bytes = 0;
  for (const std::string& stop : result.stop_strings) bytes += std::ssize(stop);
  if (bytes > kMaxStopBytes) {
    config.refuse("stop_strings",
                  fmt::format("has {} bytes, and may have at most {}", bytes, kMaxStopBytes));
  }

  result.min_new_tokens = config.integer("min_new_tokens", {0, kMaxId}, 0);
  result.min_length = config.integer("min_length", {0, kMaxId}, 0);
  // transformers lets the count of new tokens override the total.
  if (config.has("min_new_tokens")) result.min_length = 0;

  // transformers has written its own default into many files, whose authors never chose it.
  constexpr int kDefaultMaxLength = 20;
  if (const int count = config.integer("max_new_tokens", {-1, kMaxId}, 0); count > 0) {
    result.max_new_tokens = count;
  }
  const double length = config.number("max_length", {-1, std::numeric_limits<double>::max()}, 0);
  if (length >= 1 && length != kDefaultMaxLength && length <= kMaxId) {
    result.max_length = static_cast<int>(length);
  }
}

GenerationConfig parse_generation_settings(const Config& config) {
  const auto setting = [&](std::string_view key, Config::Range range) -> std::optional<float> {
    if (!config.has(key)) return std::nullopt;
    return static_cast<float>(config.number(key, range));
  };
  GenerationConfig result;
  result.end_ids = token_ids(config, "eos_token_id");
  result.temperature = setting("temperature", {0, 100});
  if (!config.flag("do_sample", true)) result.temperature = 0;
  result.top_p = setting("top_p", {0, 1});
  if (config.has("top_k")) result.top_k = std::max(0, config.integer("top_k", {-1, kMaxId}));
  result.min_p = setting("min_p", {0, 1});
  result.typical_p = setting("typical_p", {1e-6, 1}).value_or(1);
  result.epsilon_cutoff = setting("epsilon_cutoff", {0, 0.999}).value_or(0);
  result.eta_cutoff = setting("eta_cutoff", {0, 0.999}).value_or(0);
  result.repetition_penalty = setting("repetition_penalty", {0.01, 100});
  result.presence_penalty = setting("presence_penalty", {-2, 2});
  result.frequency_penalty = setting("frequency_penalty", {-2, 2});
  if (const int window = config.integer("penalty_last_n", {-1, kMaxId}, -1); window >= 0) {
    result.penalty_last_n = window;
  }
  read_token_rules(config, result);
  read_stopping(config, result);
  refuse_unread_keys(config, kHarmlessGenerationKeys,
                     "Give --generation-config none to drop all of the model's sampling settings, "
                     "or the path of a generation_config.json to replace them");
  return result;
}

// Older versions of transformers kept these settings in config.json.
Json generation_keys_of(const Config& model_config) {
  const Json all = model_config.to_json();
  Json settings = Json::object();
  for (const auto& entry : all.items()) {
    if (is_generation_key(entry.key())) settings[entry.key()] = entry.value();
  }
  // Those versions also wrote out their default of false, so here it is nobody's choice.
  settings.erase("do_sample");
  return settings;
}

Config find_own_settings(const ModelFiles& files, const Config& model_config) {
  Json settings = Json::object();
  std::string name;
  if (const auto header = gguf::find_metadata(files)) {
    settings = gguf::generation_settings(*header);
    name = header->view.name;
    // A converted folder's sampling settings are those that convert put in its own file.
    if (!files.is_gguf()) settings = {{"eos_token_id", settings["eos_token_id"]}};
  } else if (const auto path = mlc::chat_config_of(files, model_config)) {
    settings = mlc::generation_settings(*path);
    name = path->string();
  }
  // A converted folder has this file beside one of the two above.
  if (const auto path = files.is_gguf() ? std::nullopt : files.find_optional(kGenerationFile)) {
    settings.update(Config::read(*path).to_json());
    name = path->string();
  }
  if (name.empty()) return {generation_keys_of(model_config), files.name() + "/config.json"};
  return {std::move(settings), name};
}

}  // namespace

std::filesystem::path find_given_generation_config(const std::filesystem::path& given) {
  std::error_code ignored;
  std::filesystem::path path = is_directory(given, ignored) ? given / kGenerationFile : given;
  if (!exists(path, ignored)) {
    fail<UsageError>(
        "--generation-config takes auto, none, or the path of a generation_config.json, but "
        "there is no {}.",
        text_excerpt(path.string()));
  }
  return path;
}

bool is_generation_key(std::string_view key) {
  return std::ranges::count(kFollowedGenerationKeys, key) > 0 ||
         std::ranges::count(kHarmlessGenerationKeys, key, &HarmlessKey::pattern) > 0;
}

GenerationConfig read_generation_config(const ModelFiles& files, const Config& model_config,
                                        const std::string& choice) {
  const Config own = find_own_settings(files, model_config);
  GenerationConfig result;
  if (choice != "none") {
    result = parse_generation_settings(
        choice == "auto" ? own : Config::read(find_given_generation_config(choice)));
  }
  if (result.end_ids.empty()) result.end_ids = token_ids(own, "eos_token_id");
  // Once generation_config.json names end ids, transformers no longer looks at config.json's.
  (result.end_ids.empty() ? result.end_ids : result.doubtful_end_ids) =
      token_ids(model_config, "eos_token_id");
  return result;
}

Json own_generation_settings(const ModelFiles& files, const Config& model_config) {
  const Config own = find_own_settings(files, model_config);
  Json settings = own.to_json();
  if (!own.has("eos_token_id")) settings["eos_token_id"] = token_ids(model_config, "eos_token_id");
  return settings;
}

}  // namespace plait::formats
