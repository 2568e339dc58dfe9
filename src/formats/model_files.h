// Finds the files of the model that a user names, downloading each one when it is first needed.
#pragma once
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace plait::formats {

namespace hub {
class Repository;
}

// Use it from one thread at a time. Every failure is an Error.
class ModelFiles {
 public:
  // `model` is a folder, `org/name` or `HF://org/name`. Downloads nothing yet.
  explicit ModelFiles(std::string_view model);

  const std::string& name() const { return name_; }  // As given, less any `HF://`.
  bool is_folder() const { return !repository_; }

  // Names are relative, such as "config.json". Both give nothing if the model has no such file.
  std::optional<std::filesystem::path> first_of(
      std::initializer_list<std::string_view> files) const;
  // For a file that the model can run without. If a cached model's hub is out of reach, a file that
  // is not in the cache counts as absent.
  std::optional<std::filesystem::path> find_optional(std::string_view file) const;

  // If a downloaded file no longer has its checksum, downloads it again and returns true.
  bool repair(std::string_view file) const;

  // A folder that holds whichever tokenizer files and chat templates the model has.
  std::filesystem::path tokenizer_folder() const;

 private:
  std::string name_;
  std::shared_ptr<hub::Repository> repository_;  // Null for a folder, which `name_` then names.
};

}  // namespace plait::formats
