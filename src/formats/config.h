// Typed reading of config.json and its like.
#pragma once
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"
#include "formats/model_files.h"

namespace plait::formats {

// One JSON object. A null counts as a missing key. A getter throws an Error that names the file and
// the key if the value has the wrong type or range, or if it is missing and has no fallback.
//
// A Config remembers which keys its getters have read, and so do its copies and sections between
// them. formats/unread_keys.h uses that to refuse the rest. has(), is_null() and to_json() do not
// count as reading.
class Config {
 public:
  struct Range {
    double min;
    double max;
  };

  Config(Json document, std::string file_name);
  static Config read(const std::filesystem::path& path);

  bool has(std::string_view key) const;
  bool is_null(std::string_view key) const;  // For a few keys, null and missing differ.
  bool is_number(std::string_view key) const;

  // For a setting with two names: returns `preferred` if it is there, and then ignores `other`.
  std::string_view either(std::string_view preferred, std::string_view other) const;

  bool flag(std::string_view key, bool fallback) const;
  int integer(std::string_view key, Range range, std::optional<int> fallback = {}) const;
  double number(std::string_view key, Range range, std::optional<double> fallback = {}) const;
  std::string text(std::string_view key, std::optional<std::string_view> fallback = {}) const;

  // These are empty if the key is missing. A lone value counts as a list of one.
  std::vector<int> integers(std::string_view key, Range range) const;
  std::vector<double> numbers(std::string_view key, Range range) const;
  std::vector<std::string> texts(std::string_view key) const;

  // Returns the object under `key`, or nothing if it is missing or empty.
  std::optional<Config> section(std::string_view key) const;
  Config root() const;  // Returns the whole file that this object is a part of.

  // Returns this object, backed by the object in `json` for keys that it lacks. A null is not
  // replaced.
  Config with_defaults(std::string_view json) const;
  // Returns this object, with the keys of the object in `json` in place of its own.
  Config with_values(std::string_view json) const;
  // Returns this object, with those keys of `other` that pass `filter`, and are not null, in place
  // of its own. Both must be parts of one file.
  using KeyFilter = bool (*)(std::string_view key);
  Config with_values_of(const Config& other, KeyFilter filter) const;
  Json to_json() const;  // Returns one object with every key that the getters see.

  // Counts a key, with all that is inside it, as read. Use it where the value cannot matter.
  void ignore(std::string_view key) const;

  struct UnreadKey {
    std::string path;  // It starts at this object, as in "rope_scaling.factor".
    std::string name;  // Messages use this: "FILE: text_config.rope_scaling.factor".
    const Json& value;
  };
  // Calls `visit` for each key that nothing has read, in this object and in the sections that were
  // opened. Skips keys that say nothing: those that are null, [] or {}.
  void for_each_unread(const std::function<void(const UnreadKey&)>& visit) const;

  // Throws "FILE: KEY `complaint`".
  [[noreturn]] void refuse(std::string_view key, std::string_view complaint) const;
  [[noreturn]] void unsupported(std::string_view key, std::string_view supported) const;

 private:
  struct Scope {
    const Json* object;  // It is within `document_` or `added_`.
    std::string prefix;  // Messages put this before its keys, as in "text_config.".
    KeyFilter filter = nullptr;

    bool provides(const std::string& key) const;
  };

  class ReadLog;

  [[noreturn]] void refuse_value(std::string_view key, const Json& value,
                                 std::string_view wanted) const;
  const Scope& own() const { return scopes_[own_scope_]; }
  const Scope* scope_of(std::string_view key) const;
  const Json* find(std::string_view key, bool required = false) const;
  const Json* read_value(std::string_view key, bool required = false) const;
  void visit_unread(const Json& object, const std::string& path,
                    const std::function<void(const UnreadKey&)>& visit) const;
  double checked_number(std::string_view key, const Json& value, Range range, bool whole) const;
  std::string checked_text(std::string_view key, const Json& value) const;

  std::string file_name_;
  std::shared_ptr<const Json> document_;
  std::vector<Scope> scopes_;  // They are searched in order: overrides, this object, defaults.
  size_t own_scope_ = 0;
  std::vector<std::shared_ptr<const Json>> added_;  // These hold the defaults and the overrides.
  std::shared_ptr<ReadLog> log_;
};

// Returns the text model's part of config.json, or what GGUF or MLC says in its place. Refuses
// formats whose weights cannot be read.
Config read_model_config(const ModelFiles& files);

}  // namespace plait::formats
