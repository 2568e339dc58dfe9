// Finds the files of the model that a user names, downloading each one when it is first needed.
#pragma once
#include <filesystem>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/file_view.h"

namespace plait::formats {

namespace gguf {
struct Header;
}
namespace hub {
class Repository;
}

// Use it and its copies from one thread at a time. Every failure is an Error. A file from the hub
// has been checked against its checksum, in this process, by the time that its path is given out.
class ModelFiles {
 public:
  // `model` is a folder, a GGUF file, or a name or link that formats/hub/model_name.h describes.
  // This reads the headers of GGUF files, and downloads nothing yet.
  explicit ModelFiles(std::string_view model);

  // A path as it was given, or the shortest spelling of a name on the hub.
  const std::string& name() const { return name_; }
  std::string repository() const;  // "org/name" for a model on the hub, and otherwise empty.
  // "org/name@commit", followed by ":FILE.gguf" for a GGUF model. It identifies a model on the hub
  // once its config has been read, and is empty for any other.
  std::string origin() const;
  bool is_folder() const { return !repository_ && !is_gguf(); }
  bool is_gguf() const { return gguf_headers_ != nullptr; }

  // The header of each part of a GGUF model. One that is not in the cache is read from the hub.
  const std::vector<gguf::Header>& gguf_headers() const { return *gguf_headers_; }
  // Gives the same, once every part is on disk and whole.
  std::vector<gguf::Header> download_gguf() const;
  // The names of the files in a GGUF model's folder or repository, and two ways to open one of
  // them.
  std::vector<std::string> files_beside_gguf() const;
  gguf::Header peek_at_gguf_file(const std::string& file) const;
  gguf::Header download_gguf_file(const std::string& file) const;

  // Names are relative, such as "config.json". All three give nothing if there is no such file.
  std::optional<std::filesystem::path> first_of(
      std::initializer_list<std::string_view> files) const;
  // Finds a file that the model can run without. Under HF_HUB_OFFLINE it counts as absent if the
  // cache does not know of it, where first_of() would throw.
  std::optional<std::filesystem::path> find_optional(std::string_view file) const;
  std::optional<std::filesystem::path> find_on_disk(std::string_view file) const;  // No download.

  // Opens a file without downloading it. The view must not outlive this object.
  std::optional<FileView> peek(const std::string& file) const;

  // A folder that holds whichever tokenizer files and chat templates the model has.
  std::filesystem::path tokenizer_folder() const;

  // The files that have been found so far, through this object or its copies, by their names.
  const std::map<std::string, std::filesystem::path>& found() const { return *found_; }
  ModelFiles anew() const;  // Gives a copy that keeps a list of its own, which starts empty.

 private:
  enum class Extent { header, whole };

  void open_gguf(const std::string& file);
  gguf::Header open_gguf_part(const std::string& file, Extent extent) const;
  std::optional<std::filesystem::path> note_found(std::string_view file,
                                                  std::optional<std::filesystem::path> path) const;

  std::string name_;
  std::filesystem::path folder_;                 // Only a local model has one.
  std::shared_ptr<hub::Repository> repository_;  // Only a model on the hub has one.
  std::shared_ptr<const std::vector<gguf::Header>> gguf_headers_;
  std::shared_ptr<std::map<std::string, std::filesystem::path>> found_;
};

}  // namespace plait::formats
