// Finds the files of the model that a user names, downloading each one when it is first needed.
#pragma once
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace plait::formats {

namespace gguf {
struct Header;
}
namespace hub {
class Repository;
}

// Use it from one thread at a time. Every failure is an Error.
class ModelFiles {
 public:
  // `model` is a folder, a GGUF file, `org/name`, `org/name:TYPE` or `org/name:FILE.gguf`; the last
  // three may follow `HF://`. Reads the headers of GGUF files, and downloads nothing yet.
  explicit ModelFiles(std::string_view model);

  const std::string& name() const { return name_; }  // As given, less any `HF://`.
  std::string commit() const;  // Of a model on the hub whose config has been read; else empty.
  bool is_folder() const { return !repository_ && !is_gguf(); }
  bool is_gguf() const { return gguf_headers_ != nullptr; }

  // Of each part of a GGUF model. What is not in the cache is read from the hub, and not kept.
  const std::vector<gguf::Header>& gguf_headers() const { return *gguf_headers_; }
  // The same, once every part is on disk and whole.
  std::vector<gguf::Header> download_gguf() const;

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
  enum class Extent { header, whole };

  void open_gguf(const std::string& file);
  std::string find_gguf_on_hub(const std::string& repository, const std::string& choice) const;
  gguf::Header open_gguf_part(const std::string& file, Extent extent) const;

  std::string name_;
  std::filesystem::path folder_;                 // Of a model that is not on the hub.
  std::shared_ptr<hub::Repository> repository_;  // Of one that is.
  std::shared_ptr<const std::vector<gguf::Header>> gguf_headers_;
};

}  // namespace plait::formats
