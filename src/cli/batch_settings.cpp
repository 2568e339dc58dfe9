#include "cli/batch_settings.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "base/digest.h"
#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "cli/batch_records.h"
#include "engine/load/identity.h"

namespace plait::cli {
namespace {

constexpr size_t kSettingDigits = 8;

std::string setting_digits(std::uint64_t hash) { return fmt::format("{:08x}", hash & 0xFFFFFFFF); }

// Gives null for whatever is not there.
const Json& member_at(const Json& value, std::initializer_list<const char*> keys) {
  static const Json null;
  const Json* inner = &value;
  for (const char* key : keys) inner = inner->contains(key) ? &(*inner)[key] : &null;
  return *inner;
}

std::string_view last_path_part(std::string_view model) {
  model = model.substr(0, model.find_last_not_of("/\\") + 1);
  return model.substr(model.find_last_of("/\\") + 1);
}

bool holds_another_model(const std::string& path, const std::string& model) {
  std::error_code absent;
  if (!std::filesystem::exists(path, absent) || std::filesystem::equivalent(path, model, absent)) {
    return false;
  }
  try {
    return engine::identify({.model = path}).model != engine::identify({.model = model}).model;
  } catch (const Error&) {
    return false;  // The model has moved, and left its folder behind.
  }
}

}  // namespace

BatchSettings::BatchSettings(const EngineConfig& config, const Json& defaults)
    : config_(config), defaults_(defaults) {
  const engine::Identity identity = engine::identify(config);
  // Records that are on disk depend on this order.
  settings_ = {
      // A record that was made without the tower is of a text, whose answer stays the same.
      {identity.tower == 0 ? "another model" : "another model, vision tower or --max-image-tokens",
       identity.model ^ identity.tower, Affects::all, false, identity.model},
      {"another --lora or --lora-modules", identity.adapter, Affects::all},
      {"another --quantization, --kv-cache-dtype or sliding window", identity.precision,
       Affects::all},
      {"other sampling flags", xxh3(dump_json(defaults)) ^ identity.generation_config,
       Affects::all},
      {"another chat template", identity.chat_template, Affects::chats, true},
      {"another --context-window-size", identity.context, Affects::cut_answers, true},
      {"another --max-total-sequence-length", identity.kv_cache_size, Affects::cut_answers},
      // --auto-truncate cures errors, and changes no answer that was given without it.
      {"another --embedding-model or --auto-truncate",
       identity.embedding_model ^ (config.auto_truncate ? xxh3("--auto-truncate") : 0),
       Affects::embeddings, false, identity.embedding_model},
  };
  for (const Setting& setting : settings_) digits_ += setting_digits(setting.hash);
}

std::string BatchSettings::id_of(const BatchLine& line) const {
  return fmt::format("{}{}{}", kBatchIdPrefix, digits_, line.hash());
}

std::optional<std::string_view> BatchSettings::compare(std::string_view id, std::string_view record,
                                                       const Line& line) {
  std::string_view digits = id.substr(kBatchIdPrefix.size());
  digits.remove_suffix(std::min(digits.size(), kLineHashDigits));
  if (digits.size() == kSettingDigits) return compare_first_format(digits, record);
  if (digits.size() != digits_.size()) return "a later release of plait";
  size_t at = 0;
  for (Setting& setting : settings_) {
    const std::string_view own = digits.substr(at, kSettingDigits);
    const bool is_same = own == digits_.substr(at, kSettingDigits) ||
                         (setting.harmless_hash && own == setting_digits(*setting.harmless_hash));
    at += kSettingDigits;
    (is_same ? setting.was_same : setting.was_other) = true;
    if (!is_same && is_affected(setting.affects, record, line)) return setting.difference;
  }
  return std::nullopt;
}

std::optional<std::string_view> BatchSettings::idle_change() const {
  for (const Setting& setting : settings_) {
    if (setting.changes_only_as_a_cure && setting.was_other && !setting.was_same) {
      return setting.difference;
    }
  }
  return std::nullopt;
}

bool BatchSettings::is_affected(Affects affects, std::string_view record, const Line& line) const {
  if (affects == Affects::all) return true;
  RecordLabel unused;
  const BatchRequest request = read_batch_request(line, defaults_, unused);
  if (affects == Affects::chats) return request.route == api::Route::chat_completions;
  // A reranker cuts its inputs to the context.
  if (request.route == api::Route::rerank) return true;
  if (affects == Affects::embeddings) return request.route == api::Route::embeddings;
  // An answer that ends by its length met either its own limit or the context's.
  const Json answer = parse_json(record, "The record");
  const Json& choices = member_at(answer, {"response", "body", "choices"});
  const auto cut = std::count_if(choices.begin(), choices.end(), [](const Json& choice) {
    return member_at(choice, {"finish_reason"}) == "length";
  });
  const Json body = parse_json(request.body, "The request");
  const Json& newer_limit = member_at(body, {"max_completion_tokens"});
  const Json& limit = newer_limit.is_null() ? member_at(body, {"max_tokens"}) : newer_limit;
  if (!limit.is_number() || limit < 0) return cut > 0;
  return member_at(answer, {"response", "body", "usage", "completion_tokens"}) <
         static_cast<double>(cut) * limit.get<double>();
}

// The first ids had a single hash, of the flags and the last part of the model's name. The answer
// has the whole name, which tells two folders called "final" apart as long as both are there.
std::optional<std::string_view> BatchSettings::compare_first_format(std::string_view digits,
                                                                    std::string_view record) {
  const std::string text = std::string(last_path_part(config_.model)) + dump_json(defaults_);
  if (digits != setting_digits(fnv1a(text))) return "another model, or with other sampling flags";
  if (std::exchange(has_seen_first_format_, true)) return std::nullopt;

  const Json answer = parse_json(record, "The record");
  const Json& name = member_at(answer, {"response", "body", "model"});
  if (name.is_string() && holds_another_model(name.get<std::string>(), config_.model)) {
    return "another model";
  }
  log::info("The output is from an earlier release, which noted only the model's name and flags.");
  return std::nullopt;
}

}  // namespace plait::cli
