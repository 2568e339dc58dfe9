// One repository's folder in the cache that Hugging Face's tools share. It uses no network.
#pragma once
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/partial_file.h"
#include "formats/hub/listing.h"
#include "formats/hub/remote.h"

namespace plait::formats::hub {

// The layout is huggingface_hub's:
//
//   models--ORG--NAME/refs/REVISION           the commit of a branch or a tag
//                     blobs/CHECKSUM          the bytes, with .incomplete added while they arrive
//                     snapshots/COMMIT/FILE   a link to a blob
//                     .no_exist/COMMIT/FILE   empty, for a file that the commit lacks
//                     trees/COMMIT.json       the listing, which plait only reads
//   .locks/models--ORG--NAME/CHECKSUM.lock    beside which are the files of use_mark.h
//
// plait adds notes of its own in models--ORG--NAME/.plait/. A read-only cache works without them.
//
//   refs/REVISION           the commit that plait last used
//   trees/COMMIT.json       the listing
//   not_found/COMMIT/FILE   empty, for a file to which a mirror answered with a plain 404
//   headers/COMMIT/FILE     the XXH3 of a GGUF file's header, taken when the whole file was sound
//   replaced/FILE           a small file that failed its checksum, in case someone had edited it
//   downloaded/CHECKSUM     empty, for a file that plait was the one to download
class Cache {
 public:
  Cache(std::string repository, const Settings& settings);

  static std::vector<std::string> repositories(const Settings& settings);  // They are sorted.

  const std::string& repository() const { return repository_; }
  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path locks_folder() const;
  bool is_known_to_plait() const;
  // It is so if plait did not download all the files, or huggingface_hub has left its own notes.
  bool shows_other_tools() const;
  bool is_own_download(const std::string& commit, const std::string& file) const;

  // The commit that the revision stands for here, or an empty string. Another tool that fetches one
  // small file moves the ref, so plait follows a ref only once the new commit is there in full.
  std::string choose_commit(const std::string& revision) const;
  void note_commit(const std::string& revision, const std::string& commit) const;
  // Gives the commit that plait last used for each revision, or else the latest. It changes
  // nothing.
  std::map<std::string, std::string> revisions() const;
  void drop_empty_snapshots() const;         // It drops the refs to them too.
  std::vector<std::string> commits() const;  // Those that have a snapshot.

  std::filesystem::path path_of(std::string_view commit, std::string_view file) const;
  bool has(std::string_view commit, std::string_view file) const;
  std::vector<std::string> files(std::string_view commit) const;
  // The name of the file's blob. It is empty if the file is no link, or that name is no checksum.
  std::string checksum_of(std::string_view commit, std::string_view file) const;

  bool is_known_absent(std::string_view commit, std::string_view file) const;
  // Other tools are told only of what the hub itself has confirmed.
  void note_absence(std::string_view commit, std::string_view file, bool is_confirmed) const;

  std::optional<Listing> read_listing(std::string_view commit) const;
  void note_listing(std::string_view commit, const Listing& listing) const;

  std::string header_hash(std::string_view commit, std::string_view file) const;
  void note_header_hash(std::string_view commit, std::string_view file,
                        std::string_view hash) const;

  // Saves a copy of the file before it is replaced, unless it is large. Gives the copy's path.
  std::optional<std::filesystem::path> back_up(std::string_view commit,
                                               std::string_view file) const;

  // Calls `download` unless a sound copy of the file is there, or another process is making one.
  void store(const RemoteFile& file, const std::function<void(PartialFile&)>& download) const;

 private:
  bool is_as_complete(const std::string& commit, const std::string& other) const;

  std::string repository_;
  std::filesystem::path folder_;
  std::filesystem::path notes_;
  bool uses_symlinks_;
};

}  // namespace plait::formats::hub
