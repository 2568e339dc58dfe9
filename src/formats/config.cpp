#include "formats/config.h"

#include <cmath>
#include <mutex>
#include <unordered_map>

#include "base/error.h"
#include "base/json.h"
#include "base/python_json.h"
#include "formats/gguf/model.h"
#include "formats/json_file.h"
#include "formats/mlc/model.h"
#include "formats/model_settings.h"
#include "formats/packed/float_scheme.h"
#include "formats/packed/scheme.h"

namespace plait::formats {
namespace {

template <class Read>
auto read_list(const Json* value, Read read) {
  std::vector<decltype(read(*value))> items;
  if (value && !value->is_array()) items.push_back(read(*value));
  if (value && value->is_array()) {
    for (const Json& item : *value) items.push_back(read(item));
  }
  return items;
}

}  // namespace

// How each value was used, by its address in the document.
class Config::ReadLog {
 public:
  enum class Use { none, opened, read };  // Only a section is opened: its keys count one by one.

  void note(const Json* value, Use use) {
    const std::lock_guard lock(mutex_);
    uses_[value] = std::max(uses_[value], use);
  }

  Use use_of(const Json* value) {
    const std::lock_guard lock(mutex_);
    const auto found = uses_.find(value);
    return found == uses_.end() ? Use::none : found->second;
  }

 private:
  std::mutex mutex_;
  std::unordered_map<const Json*, Use> uses_;
};

Config::Config(Json document, std::string file_name)
    : file_name_(std::move(file_name)),
      document_(std::make_shared<const Json>(std::move(document))),
      scopes_{{document_.get(), ""}},
      log_(std::make_shared<ReadLog>()) {
  if (!document_->is_object()) fail("{} must hold a JSON object.", file_name_);
}

Config Config::read(const std::filesystem::path& path) {
  return {read_bounded_json(path), path.string()};
}

bool Config::Scope::provides(const std::string& key) const {
  const auto found = object->find(key);
  return found != object->end() && (!filter || (!found->is_null() && filter(key)));
}

const Config::Scope* Config::scope_of(std::string_view key) const {
  for (const Scope& scope : scopes_) {
    if (scope.provides(std::string(key))) return &scope;
  }
  return nullptr;
}

const Json* Config::find(std::string_view key, bool required) const {
  const Scope* scope = scope_of(key);
  const Json* value = scope ? &*scope->object->find(std::string(key)) : nullptr;
  if (value && !value->is_null()) return value;
  if (required) refuse(key, "is missing");
  return nullptr;
}

const Json* Config::read_value(std::string_view key, bool required) const {
  const Json* value = find(key, required);
  if (value) log_->note(value, ReadLog::Use::read);
  return value;
}

void Config::ignore(std::string_view key) const { read_value(key); }

void Config::for_each_unread(const std::function<void(const UnreadKey&)>& visit) const {
  visit_unread(*own().object, "", visit);
}

void Config::visit_unread(const Json& object, const std::string& path,
                          const std::function<void(const UnreadKey&)>& visit) const {
  for (const auto& [key, value] : object.get_ref<const Json::object_t&>()) {
    if (value.empty()) continue;
    const ReadLog::Use use = log_->use_of(&value);
    if (use == ReadLog::Use::opened) visit_unread(value, path + key + ".", visit);
    if (use != ReadLog::Use::none) continue;
    const std::string quoted = text_excerpt(path + key);
    visit({path + key,
           fmt::format("{}: {}{}", file_name_, own().prefix, quoted.substr(1, quoted.size() - 2)),
           value});
  }
}

void Config::refuse(std::string_view key, std::string_view complaint) const {
  const Scope* scope = scope_of(key);
  fail("{}: {}{} {}.", file_name_, (scope ? *scope : own()).prefix, key, complaint);
}

void Config::refuse_value(std::string_view key, const Json& value, std::string_view wanted) const {
  refuse(key, fmt::format("is {}, but must be {}", excerpt(value), wanted));
}

void Config::unsupported(std::string_view key, std::string_view supported) const {
  refuse(key, fmt::format("is {}, which plait does not support. It supports {}",
                          excerpt(*find(key, true)), supported));
}

double Config::checked_number(std::string_view key, const Json& value, Range range,
                              bool whole) const {
  const double number = value.is_number()           ? value.get<double>()
                        : is_tagged_infinity(value) ? HUGE_VAL
                                                    : NAN;
  if (!(number >= range.min && number <= range.max) || (whole && number != std::floor(number))) {
    refuse_value(
        key, value,
        fmt::format("a {}number from {} to {}", whole ? "whole " : "", range.min, range.max));
  }
  return number;
}

std::string Config::checked_text(std::string_view key, const Json& value) const {
  if (!value.is_string()) refuse_value(key, value, "a string");
  return value.get<std::string>();
}

bool Config::has(std::string_view key) const { return find(key) != nullptr; }

bool Config::is_number(std::string_view key) const {
  const Json* value = find(key);
  return value != nullptr && value->is_number();
}

bool Config::is_null(std::string_view key) const { return scope_of(key) && !has(key); }

std::string_view Config::either(std::string_view preferred, std::string_view other) const {
  if (!has(preferred)) return other;
  ignore(other);
  return preferred;
}

bool Config::flag(std::string_view key, bool fallback) const {
  const Json* value = read_value(key);
  if (value && !value->is_boolean()) refuse_value(key, *value, "true or false");
  return value ? value->get<bool>() : fallback;
}

int Config::integer(std::string_view key, Range range, std::optional<int> fallback) const {
  const Json* value = read_value(key, !fallback);
  return value ? static_cast<int>(checked_number(key, *value, range, true)) : *fallback;
}

double Config::number(std::string_view key, Range range, std::optional<double> fallback) const {
  const Json* value = read_value(key, !fallback);
  return value ? checked_number(key, *value, range, false) : *fallback;
}

std::string Config::text(std::string_view key, std::optional<std::string_view> fallback) const {
  const Json* value = read_value(key, !fallback);
  return value ? checked_text(key, *value) : std::string(*fallback);
}

std::vector<int> Config::integers(std::string_view key, Range range) const {
  return read_list(read_value(key), [&](const Json& item) {
    return static_cast<int>(checked_number(key, item, range, true));
  });
}

std::vector<double> Config::numbers(std::string_view key, Range range) const {
  return read_list(read_value(key),
                   [&](const Json& item) { return checked_number(key, item, range, false); });
}

std::vector<std::string> Config::texts(std::string_view key) const {
  return read_list(read_value(key), [&](const Json& item) { return checked_text(key, item); });
}

std::optional<Config> Config::section(std::string_view key) const {
  const Json* value = find(key);
  if (value && !value->is_object()) refuse_value(key, *value, "an object");
  if (!value || value->empty()) return std::nullopt;
  log_->note(value, ReadLog::Use::opened);
  Config inner = *this;
  inner.scopes_ = {{value, fmt::format("{}{}.", scope_of(key)->prefix, key)}};
  inner.own_scope_ = 0;
  return inner;
}

Config Config::root() const {
  Config whole = *this;
  whole.scopes_ = {{document_.get(), ""}};
  whole.own_scope_ = 0;
  return whole;
}

Config Config::with_defaults(std::string_view json) const {
  Config backed = *this;
  backed.added_.push_back(std::make_shared<const Json>(Json::parse(json)));
  backed.scopes_.push_back({backed.added_.back().get(), own().prefix});
  return backed;
}

Config Config::with_values(std::string_view json) const {
  Config changed = *this;
  changed.added_.push_back(std::make_shared<const Json>(Json::parse(json)));
  changed.scopes_.insert(changed.scopes_.begin(), {changed.added_.back().get(), own().prefix});
  ++changed.own_scope_;
  return changed;
}

Config Config::with_values_of(const Config& other, KeyFilter filter) const {
  PLAIT_CHECK(other.document_ == document_);
  Config changed = *this;
  changed.scopes_.insert(changed.scopes_.begin(), {other.own().object, other.own().prefix, filter});
  ++changed.own_scope_;
  return changed;
}

Json Config::to_json() const {
  constexpr size_t kMaxKeys = 8192;  // An object is searched key by key, here and by callers.
  Json object = Json::object();
  for (const Scope& scope : scopes_) {
    if (scope.object->size() > kMaxKeys) {
      fail("{}: {}* has {} keys, and the limit is {}.", file_name_, scope.prefix,
           scope.object->size(), kMaxKeys);
    }
    for (const auto& [key, value] : scope.object->get_ref<const Json::object_t&>()) {
      if (scope.provides(key) && !object.contains(key)) object[key] = value;
    }
  }
  return object;
}

Config read_model_config(const ModelFiles& files) {
  if (files.is_gguf()) return gguf::make_config(files.gguf_headers());
  if (const auto path = mlc::find_chat_config(files)) return mlc::make_config(*path);
  const auto path = files.first_of({"config.json"});
  if (!path) {
    fail(
        "{} has no config.json. plait needs a model in Hugging Face's format: config.json, "
        "weights and a tokenizer. If it has GGUF files, name one, as in {}{}.",
        files.name(), files.name(), files.is_folder() ? "/FILE.gguf" : ":Q4_K_M");
  }
  Config config = packed::with_modelopt_settings(read_text_model_config(*path), files);
  packed::find_scheme(config);
  return config;
}

}  // namespace plait::formats
