// One model on the hub, whose files are downloaded into the cache as they are needed.
#pragma once
#include <exception>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/file_view.h"
#include "formats/hub/cache.h"
#include "formats/hub/remote.h"

namespace plait::formats::hub {

// Every file comes from one commit. That is the cache's if it has one, so that a model that has run
// once works without the network and does not change unasked.
//
// A file counts as absent only if the hub has said so, now or in an earlier run. A failed request
// is an error, since the model might give other answers without the file.
class Repository {
 public:
  Repository(std::string name, std::string revision, const Settings& settings);

  const std::string& name() const { return name_; }
  const std::string& commit() const { return commit_; }  // Empty until it is known.
  bool is_offline() const { return settings_.offline; }

  // The first time that this finds a file, it checks the file against its checksum, and downloads
  // it again if it is damaged.
  std::optional<std::filesystem::path> find_on_disk(std::string_view file);
  // Downloads the first of the files that the model has, and gives its name.
  std::optional<std::string> download_first_of(std::span<const std::string_view> files);
  std::optional<std::filesystem::path> download_optional(std::string_view file);

  // The rest download no file.

  // Gives null if the hub is a mirror that does not list files, or HF_HUB_OFFLINE forbids asking.
  const Listing* listing();
  bool has_listing() const { return listing_.has_value(); }  // Sends no request.
  std::vector<std::string> cached_files() const { return cache_.files(commit_); }
  // Gives the first of the names that the model has.
  std::optional<std::string> locate(std::span<const std::string> files);

  // Opens a file without checking it. If it is not in the cache, the view reads from the hub, and
  // must not outlive this object.
  std::optional<FileView> peek(const std::string& file);
  // A start from a kept copy reads only the header of a GGUF file, and hashing the whole file would
  // take most of its time. So the header's own hash is noted once the file is known to be sound.
  bool is_header_sound(std::string_view file, std::uint64_t hash) const;
  void note_sound_header(std::string_view file, std::uint64_t hash) const;

 private:
  struct PeekedRange {
    std::int64_t offset;
    size_t bytes;
    std::uint64_t xxh3;
  };

  const RemoteFile& describe(std::string_view file);
  void set_commit(const std::string& commit);
  void check_hub_has_commit();
  bool is_known_absent(std::string_view file);
  const RemoteFile* find_on_hub(std::span<const std::string_view> files);
  std::filesystem::path download(const RemoteFile& file);
  void read_range(const RemoteFile& file, std::int64_t offset, std::span<std::byte> out);
  void check_peeked_ranges(const std::string& file) const;
  void repair(std::string_view file);
  std::string offer_cached_commits() const;

  std::string name_;
  std::string revision_;
  Settings settings_;
  Cache cache_;
  Remote remote_;
  std::string commit_;

  std::optional<Listing> listing_;
  bool has_asked_for_listing_ = false;
  std::exception_ptr listing_failure_;
  std::map<std::string, RemoteFile, std::less<>> described_;
  std::set<std::string, std::less<>> verified_;
  std::map<std::string, std::vector<PeekedRange>> peeked_;  // The downloaded file must agree.
  bool has_logged_offline_ = false;
};

}  // namespace plait::formats::hub
