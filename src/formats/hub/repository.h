// One model in the cache that Hugging Face's tools share, filled from the hub as files are needed.
#pragma once
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "formats/file_view.h"
#include "formats/hub/remote.h"

namespace plait::formats::hub {

bool is_repository_name(std::string_view name);  // "org/name"

// Every file comes from one commit: the cache's if it has one, so that a model that has run once
// works without the network and does not change unasked. ModelFiles describes the methods.
//
//   models--ORG--NAME/refs/main               the commit
//                     blobs/CHECKSUM          the bytes, with .incomplete added while they arrive
//                     snapshots/COMMIT/FILE   a link to a blob
//                     .no_exist/COMMIT/FILE   empty, for a file that the model lacks
//   .locks/models--ORG--NAME/CHECKSUM.lock
class Repository {
 public:
  Repository(std::string name, const Settings& settings);

  const std::string& commit() const { return commit_; }
  std::optional<std::filesystem::path> first_of(std::span<const std::string_view> files);
  std::optional<std::filesystem::path> find_optional(std::string_view file);
  bool repair(std::string_view file);

  // These two download nothing. The first gives the first of the names that the model has. A view
  // of a file that is not in the cache reads from the hub, and must not outlive this object.
  std::optional<std::string> locate(std::span<const std::string> files);
  std::optional<FileView> peek(const std::string& file);

 private:
  std::filesystem::path snapshot_path(std::string_view file) const;
  std::filesystem::path absence_path(std::string_view file) const;
  bool is_cached(std::string_view file) const;
  bool is_known_absent(std::string_view file) const;

  RemoteFile describe(std::string_view file, Remote::Patience patience);
  std::optional<RemoteFile> find_on_hub(std::span<const std::string_view> files);
  void remember(const RemoteFile& file);
  std::optional<std::filesystem::path> store(const RemoteFile& file);
  void store_blob_and_link(const RemoteFile& file);

  std::string name_;
  std::filesystem::path folder_;
  bool offline_;
  Remote remote_;
  std::string commit_;             // Empty until the cache or the hub has named one.
  bool hub_has_answered_ = false;  // In this run.
  bool hub_has_failed_ = false;
};

}  // namespace plait::formats::hub
