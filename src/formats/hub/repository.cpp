#include "formats/hub/repository.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/digest.h"
#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "formats/hub/checksum.h"

namespace plait::formats::hub {
namespace fs = std::filesystem;

Repository::Repository(std::string name, std::string revision, const Settings& settings)
    : name_(std::move(name)),
      revision_(std::move(revision)),
      settings_(settings),
      cache_(name_, settings),
      remote_(name_, settings),
      commit_(cache_.choose_commit(revision_)) {
  if (!commit_.empty()) listing_ = cache_.read_listing(commit_);
}

std::optional<std::string> Repository::download_first_of(std::span<const std::string_view> files) {
  const RemoteFile* remote = find_on_hub(files);
  if (!remote) return std::nullopt;
  download(*remote);
  return remote->name;
}

std::optional<fs::path> Repository::download_optional(std::string_view file) {
  // HF_HUB_OFFLINE says that the cache is all there is, which is how transformers takes it too.
  if (settings_.offline && !commit_.empty() && !listing_ && !is_known_absent(file)) {
    if (!std::exchange(has_logged_offline_, true)) {
      log::info("{}, so the files of {} are those in the cache.",
                settings_.is_in_offline_scope ? "No request may download" : "HF_HUB_OFFLINE is set",
                name_);
    }
    return std::nullopt;
  }
  const RemoteFile* remote = nullptr;
  try {
    remote = find_on_hub(std::array{file});
  } catch (const Error& error) {
    if (commit_.empty() || listing_) throw;
    // No tool fetches this file unless it fetches the whole repository.
    if (cache_.has(commit_, ".gitattributes")) return std::nullopt;
    fail(
        "{} The cache does not tell whether the model has {}, which would change its answers. If "
        "the cache has all its files, set HF_HUB_OFFLINE=1.",
        error.what(), file);
  }
  return remote ? std::optional(download(*remote)) : std::nullopt;
}

std::optional<fs::path> Repository::find_on_disk(std::string_view file) {
  if (!cache_.has(commit_, file)) return std::nullopt;
  fs::path path = cache_.path_of(commit_, file);
  if (verified_.contains(file)) return path;
  std::string checksum = cache_.checksum_of(commit_, file);
  if (checksum.empty() && listing_ && listing_->contains(file)) {
    checksum = listing_->find(file)->second;
  }
  if (!checksum.empty() && !has_checksum(path, checksum)) repair(file);
  verified_.emplace(file);
  check_peeked_ranges(std::string(file));  // Another process may have downloaded it meanwhile.
  return path;
}

void Repository::repair(std::string_view file) {
  const std::string fault =
      fmt::format("{} does not match the hub's checksum.", cache_.path_of(commit_, file).string());
  const std::string advice =
      fmt::format("To run a model that you have edited, name its folder in place of {}.", name_);
  if (settings_.is_in_offline_scope) fail("{} `plait pull {}` downloads it again.", fault, name_);
  if (settings_.offline) {
    fail("{} Unset HF_HUB_OFFLINE, and it will be downloaded again. {}", fault, advice);
  }
  const auto copy = cache_.back_up(commit_, file);
  log::warning("{} It is downloaded again.{}", fault,
               copy ? fmt::format(" What it held is in {}. {}", copy->string(), advice) : "");
  const RemoteFile& remote = describe(file);
  if (!remote.exists) fail("{} {} no longer has that file.", fault, settings_.endpoint);
  download(remote);
}

const Listing* Repository::listing() {
  if (listing_failure_) std::rethrow_exception(listing_failure_);
  if (!listing_ && !settings_.offline && !std::exchange(has_asked_for_listing_, true)) {
    try {
      // The hub names the commit even if there is no such file. A mirror may not.
      if (commit_.empty()) describe("config.json");
      if (commit_.empty()) set_commit(remote_.find_commit(revision_));
      if (!commit_.empty()) listing_ = remote_.list(commit_);
    } catch (const Error&) {
      listing_failure_ = std::current_exception();
      throw;
    }
    if (listing_) cache_.note_listing(commit_, *listing_);
  }
  return listing_ ? &*listing_ : nullptr;
}

std::optional<std::string> Repository::locate(std::span<const std::string> files) {
  for (const std::string& file : files) {
    if (cache_.has(commit_, file)) return file;
  }
  const RemoteFile* remote = find_on_hub(std::vector<std::string_view>(files.begin(), files.end()));
  return remote ? std::optional(remote->name) : std::nullopt;
}

std::optional<FileView> Repository::peek(const std::string& file) {
  if (cache_.has(commit_, file)) return view_on_disk(file, cache_.path_of(commit_, file));
  const RemoteFile* remote = find_on_hub(std::array<std::string_view, 1>{file});
  if (!remote) return std::nullopt;
  if (!remote->bytes) return view_on_disk(file, download(*remote));
  return FileView{file, fmt::format("{}:{}", name_, file), *remote->bytes,
                  [this, remote](std::int64_t offset, std::span<std::byte> out) {
                    read_range(*remote, offset, out);
                  }};
}

void Repository::read_range(const RemoteFile& file, std::int64_t offset, std::span<std::byte> out) {
  if (verified_.contains(file.name)) {
    return InputFile(cache_.path_of(commit_, file.name)).read_at(offset, out);
  }
  remote_.read(file, offset, out);
  peeked_[file.name].push_back({offset, out.size(), xxh3(out)});
}

bool Repository::is_header_sound(std::string_view file, std::uint64_t hash) const {
  return cache_.header_hash(commit_, file) == fmt::format("{:016x}", hash);
}

void Repository::note_sound_header(std::string_view file, std::uint64_t hash) const {
  if (!is_header_sound(file, hash)) {
    cache_.note_header_hash(commit_, file, fmt::format("{:016x}", hash));
  }
}

const RemoteFile* Repository::find_on_hub(std::span<const std::string_view> files) {
  for (const std::string_view file : files) {
    if (is_known_absent(file)) continue;
    const RemoteFile& remote = describe(file);
    if (remote.exists) return &remote;
    if (commit_.empty()) continue;
    const bool is_confirmed = !remote.commit.empty();
    if (listing_ && !is_confirmed) {
      fail("{} lists {} in {}, but answers that it is not there. Try again later.",
           settings_.endpoint, file, name_);
    }
    if (!is_confirmed) check_hub_has_commit();
    cache_.note_absence(commit_, file, is_confirmed);
  }
  // A mirror answers alike for a missing file and a missing model.
  if (commit_.empty()) {
    fail(
        "Cannot find the model {}: there is no such folder, and the hub has no {} under that "
        "name at the revision {}.",
        name_, files.front(), revision_);
  }
  return nullptr;
}

// One listing spares a request for each file that is not there. Those requests give the same
// answers, so they take its place if it fails.
bool Repository::is_known_absent(std::string_view file) {
  if (cache_.is_known_absent(commit_, file)) return true;
  try {
    if (commit_.empty() || !listing() || listing_->contains(file)) return false;
  } catch (const Error& error) {
    log::debug("{}", error.what());
    return false;
  }
  cache_.note_absence(commit_, file, true);
  return true;
}

// A plain 404 from a mirror may also mean that it lacks the commit which the cache holds.
void Repository::check_hub_has_commit() {
  const auto exists = [](const auto& entry) { return entry.second.exists; };
  const std::vector<std::string> cached = cached_files();
  if (cached.empty() || std::ranges::any_of(described_, exists)) return;
  if (describe(cached.front()).exists) return;
  fail("{} does not have commit {} of {}, which is the one in {}.", settings_.endpoint, commit_,
       name_, settings_.cache.string());
}

const RemoteFile& Repository::describe(std::string_view file) {
  if (const auto found = described_.find(file); found != described_.end()) return found->second;
  if (settings_.is_in_offline_scope) {
    fail("{0} of {1} is not on this machine. Run `plait pull {1}`, or serve with --allow-pull.",
         file, name_);
  }
  if (settings_.offline) {
    fail(
        "{} of {} is not in {}, and HF_HUB_OFFLINE forbids downloading it. Unset that, or name a "
        "folder that holds the model.{}",
        file, name_, settings_.cache.string(), offer_cached_commits());
  }
  RemoteFile remote;
  try {
    remote = remote_.describe(file, commit_.empty() ? revision_ : commit_);
  } catch (const Error& error) {
    fail("{}{}", error.what(), offer_cached_commits());
  }
  if (commit_.empty()) set_commit(remote.commit);
  return described_.emplace(file, std::move(remote)).first->second;
}

void Repository::set_commit(const std::string& commit) {
  if (commit.empty()) return;
  cache_.note_commit(revision_, commit);
  commit_ = commit;
}

std::string Repository::offer_cached_commits() const {
  std::string names;
  for (const std::string& commit : cache_.commits()) {
    if (commit == commit_ || !is_sha1(commit)) continue;
    names += fmt::format("{}{}@{}", names.empty() ? "" : " or ", name_, commit);
  }
  return names.empty() ? "" : fmt::format(" To run a commit that the cache has, name {}.", names);
}

fs::path Repository::download(const RemoteFile& file) {
  cache_.store(file, [&](PartialFile& partial) { remote_.download(file, partial); });
  verified_.insert(file.name);
  check_peeked_ranges(file.name);
  return cache_.path_of(commit_, file.name);
}

// A GGUF model's settings and vocabulary are read from the hub before any checksum can cover them.
void Repository::check_peeked_ranges(const std::string& file) const {
  const auto ranges = peeked_.find(file);
  if (ranges == peeked_.end()) return;
  const InputFile whole(cache_.path_of(commit_, file));
  for (const PeekedRange& range : ranges->second) {
    std::vector<std::byte> bytes(range.bytes);
    whole.read_at(range.offset, bytes);
    if (xxh3(bytes) == range.xxh3) continue;
    fail("The header of {} of {} arrived damaged. The file is whole now, so run the command again.",
         file, name_);
  }
}

}  // namespace plait::formats::hub
