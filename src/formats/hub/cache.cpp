#include "formats/hub/cache.h"

#include <algorithm>

#include "base/digest.h"
#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "base/strings.h"
#include "base/temp_folder.h"
#include "formats/hub/checksum.h"
#include "formats/json_file.h"

namespace plait::formats::hub {
namespace fs = std::filesystem;
namespace {

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

fs::path with_parent_made(fs::path path) {
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  if (error) {
    fail("Cannot create {}: {}. Set HF_HOME to a folder that you may write to.",
         path.parent_path().string(), error.message());
  }
  return path;
}

std::string read_note(const fs::path& path) {
  return is_file(path) ? std::string(trim(read_file(path))) : "";
}

std::string read_commit(const fs::path& path) {
  std::string text = read_note(path);
  if (!is_sha1(text)) text.clear();
  return text;
}

// Without the note, the next start only has more to ask or to check.
bool write_note(const fs::path& path, std::string_view content) {
  try {
    write_file(with_parent_made(path), content);
    return true;
  } catch (const Error& error) {
    log::debug("{}", error.what());
    return false;
  }
}

// A file that has no checksum is named after its commit and its path.
std::string blob_name(const RemoteFile& file) {
  if (!file.checksum.empty()) return file.checksum;
  return fmt::format("{}-{:x}", file.commit, xxh3(file.name));
}

// Gives the paths of all files under the folder, relative to it.
std::vector<std::string> files_under(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::recursive_directory_iterator at(folder, error), end; at != end; at.increment(error)) {
    if (is_file(*at)) names.push_back(at->path().lexically_relative(folder).generic_string());
  }
  std::ranges::sort(names);
  return names;
}

bool is_sound(const fs::path& path, const RemoteFile& file) {
  return is_file(path) && (file.checksum.empty() || has_checksum(path, file.checksum));
}

}  // namespace

Cache::Cache(std::string repository, const Settings& settings)
    : repository_(std::move(repository)),
      folder_(settings.cache /
              ("models--" + std::string(repository_).replace(repository_.find('/'), 1, "--"))),
      notes_(folder_ / ".plait"),
      uses_symlinks_(settings.uses_symlinks) {}

std::vector<std::string> Cache::repositories(const Settings& settings) {
  constexpr std::string_view kPrefix = "models--";
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator at(settings.cache, error), end; at != end; at.increment(error)) {
    std::string name = at->path().filename().string();
    const size_t dashes = name.find("--", kPrefix.size());
    if (!name.starts_with(kPrefix) || dashes == name.npos) continue;
    names.push_back(name.replace(dashes, 2, "/").substr(kPrefix.size()));
  }
  std::ranges::sort(names);
  return names;
}

fs::path Cache::locks_folder() const {
  return folder_.parent_path() / ".locks" / folder_.filename();
}

bool Cache::is_known_to_plait() const {
  std::error_code ignored;
  return fs::exists(notes_, ignored);
}

bool Cache::shows_other_tools() const {
  const auto is_foreign = [&](const std::string& blob) {
    return !is_file(notes_ / "downloaded" / blob.substr(0, blob.find('.')));
  };
  if (!files_under(folder_ / "trees").empty() ||
      std::ranges::any_of(files_under(folder_ / "blobs"), is_foreign)) {
    return true;
  }
  // Without links there are no blobs.
  return std::ranges::any_of(commits(), [&](const std::string& commit) {
    return std::ranges::any_of(files(commit), [&](const std::string& file) {
      std::error_code ignored;
      return !fs::is_symlink(path_of(commit, file), ignored) &&
             is_foreign(blob_name({.name = file, .commit = commit}));
    });
  });
}

bool Cache::is_own_download(const std::string& commit, const std::string& file) const {
  const std::string blob =
      blob_name({.name = file, .commit = commit, .checksum = checksum_of(commit, file)});
  return is_file(notes_ / "downloaded" / blob);
}

std::string Cache::choose_commit(const std::string& revision) const {
  if (is_sha1(revision)) return revision;
  std::string latest = read_commit(folder_ / "refs" / revision);
  std::string used = read_commit(notes_ / "refs" / revision);
  if (latest.empty() || latest == used) return latest;
  if (!used.empty() && !is_as_complete(latest, used)) {
    log::info(
        "{0} stays at commit {1}, because the cache has only a part of the newer one. To update "
        "it, run `hf download {0}`, or name {0}@{2}.",
        repository_, used, latest);
    return used;
  }
  if (!used.empty()) log::info("{} moves to commit {}, as the cache has.", repository_, latest);
  write_note(notes_ / "refs" / revision, latest);
  return latest;
}

// A new commit may have other files, such as more shards. Then only its listing can tell.
bool Cache::is_as_complete(const std::string& commit, const std::string& other) const {
  const auto is_there = [&](const std::string& file) { return has(commit, file); };
  if (std::ranges::all_of(files(other), is_there)) return true;
  const std::optional<Listing> listing = read_listing(commit);
  return listing && std::ranges::all_of(*listing, is_there, &Listing::value_type::first);
}

void Cache::note_commit(const std::string& revision, const std::string& commit) const {
  write_file(with_parent_made(folder_ / "refs" / revision), commit);
  write_note(notes_ / "refs" / revision, commit);
}

std::map<std::string, std::string> Cache::revisions() const {
  std::map<std::string, std::string> commits;
  for (const std::string& revision : files_under(folder_ / "refs")) {
    const std::string used = read_commit(notes_ / "refs" / revision);
    commits[revision] = files(used).empty() ? read_commit(folder_ / "refs" / revision) : used;
  }
  return commits;
}

void Cache::drop_empty_snapshots() const {
  for (const std::string& commit : commits()) {
    if (!files(commit).empty()) continue;
    remove_tree(folder_ / "snapshots" / commit);
    for (const fs::path& refs : {folder_ / "refs", notes_ / "refs"}) {
      for (const std::string& revision : files_under(refs)) {
        if (read_commit(refs / revision) == commit) remove_tree(refs / revision);
      }
    }
  }
}

std::vector<std::string> Cache::commits() const {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator at(folder_ / "snapshots", error), end; at != end;
       at.increment(error)) {
    names.push_back(at->path().filename().string());
  }
  std::ranges::sort(names);
  return names;
}

fs::path Cache::path_of(std::string_view commit, std::string_view file) const {
  return folder_ / "snapshots" / commit / file;
}

bool Cache::has(std::string_view commit, std::string_view file) const {
  return !commit.empty() && is_file(path_of(commit, file));
}

std::vector<std::string> Cache::files(std::string_view commit) const {
  if (commit.empty()) return {};
  return files_under(folder_ / "snapshots" / commit);
}

std::string Cache::checksum_of(std::string_view commit, std::string_view file) const {
  std::error_code no_link;
  std::string name = fs::read_symlink(path_of(commit, file), no_link).filename().string();
  if (!is_checksum(name)) name.clear();
  return name;
}

bool Cache::is_known_absent(std::string_view commit, std::string_view file) const {
  return !commit.empty() && (is_file(folder_ / ".no_exist" / commit / file) ||
                             is_file(notes_ / "not_found" / commit / file));
}

void Cache::note_absence(std::string_view commit, std::string_view file, bool is_confirmed) const {
  write_note((is_confirmed ? folder_ / ".no_exist" : notes_ / "not_found") / commit / file, "");
}

std::optional<Listing> Cache::read_listing(std::string_view commit) const {
  for (const fs::path& place : {folder_, notes_}) {
    const fs::path path = place / "trees" / fmt::format("{}.json", commit);
    try {
      if (auto listing = parse_listing(read_note(path))) return listing;
    } catch (const Error& error) {
      log::debug("{}", error.what());  // huggingface_hub lets only its owner read the file.
    }
  }
  return std::nullopt;
}

void Cache::note_listing(std::string_view commit, const Listing& listing) const {
  write_note(notes_ / "trees" / fmt::format("{}.json", commit), dump_listing(listing));
}

std::string Cache::header_hash(std::string_view commit, std::string_view file) const {
  return read_note(notes_ / "headers" / commit / file);
}

void Cache::note_header_hash(std::string_view commit, std::string_view file,
                             std::string_view hash) const {
  write_note(notes_ / "headers" / commit / file, hash);
}

std::optional<fs::path> Cache::back_up(std::string_view commit, std::string_view file) const {
  const fs::path path = path_of(commit, file);
  fs::path copy = notes_ / "replaced" / file;
  if (InputFile(path).size() > kMaxJsonBytes || !write_note(copy, read_file(path))) {
    return std::nullopt;
  }
  return copy;
}

void Cache::store(const RemoteFile& file, const std::function<void(PartialFile&)>& download) const {
  const std::string name = blob_name(file);
  const FileLock lock(with_parent_made(locks_folder() / (name + ".lock")), [&] {
    log::info("Waiting for another process that is downloading {} of {}.", file.name, repository_);
  });

  const fs::path blob = folder_ / "blobs" / name;
  const fs::path link = with_parent_made(path_of(file.commit, file.name));
  std::error_code error;
  if (!fs::is_symlink(link, error) && is_sound(link, file)) return;
  const bool has_blob = is_sound(blob, file);
  if (!has_blob) {
    // A file that is only repaired or resumed stays that of whoever first fetched it.
    if (!is_file(link) && !is_file(blob) && !is_file(blob.string() + ".incomplete")) {
      write_note(notes_ / "downloaded" / name, "");
    }
    PartialFile partial(with_parent_made(blob.string() + ".incomplete"));
    download(partial);
    partial.finish_as(blob);
  }

  if (fs::equivalent(link, blob, error)) return;
  fs::remove(link, error);
  if (uses_symlinks_) fs::create_symlink(blob.lexically_relative(link.parent_path()), link, error);
  if (uses_symlinks_ && !error) return;
  if (is_file(notes_ / "downloaded" / name)) {
    write_note(notes_ / "downloaded" / blob_name({.name = file.name, .commit = file.commit}), "");
  }
  // Not every file system has links. Another snapshot may still need a blob that was there before.
  if (!has_blob) return PartialFile(blob).finish_as(link);
  const fs::path temp = blob.string() + ".incomplete";
  fs::remove(temp, error);
  fs::copy_file(blob, temp, error);
  if (!error) fs::rename(temp, link, error);
  if (error) fail("Cannot create {}: {}.", link.string(), error.message());
}

}  // namespace plait::formats::hub
