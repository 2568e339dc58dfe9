// Finds the files of the model that a user names, downloading each one when it is first needed.
#pragma once
#include <filesystem>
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

  // `file` is relative, such as "config.json". Nothing if the model has no such file.
  std::optional<std::filesystem::path> find(std::string_view file) const;
  std::filesystem::path require(std::string_view file) const;

  // A folder that holds whichever tokenizer files and chat templates the model has.
  std::filesystem::path tokenizer_folder() const;

 private:
  std::string name_;
  std::shared_ptr<hub::Repository> repository_;  // Null for a folder, which `name_` then names.
};

}  // namespace plait::formats
