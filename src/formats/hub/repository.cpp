#include "formats/hub/repository.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "formats/hub/checksum.h"

namespace plait::formats::hub {
namespace fs = std::filesystem;
namespace {

bool is_name_part(std::string_view part) {
  constexpr size_t kMax = 96;
  const auto is_allowed = [](unsigned char c) {
    return c < 0x80 && (std::isalnum(c) != 0 || c == '_' || c == '-' || c == '.');
  };
  return !part.empty() && part.size() <= kMax && std::ranges::all_of(part, is_allowed) &&
         part[0] != '.' && part[0] != '-' && part.find("--") == part.npos;
}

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

// Without a checksum, a file is known by its place.
std::string blob_name(const RemoteFile& file) {
  if (!file.checksum.empty()) return file.checksum;
  return fmt::format("{}-{:x}", file.commit, std::hash<std::string>()(file.name));
}

}  // namespace

bool is_repository_name(std::string_view name) {
  const size_t slash = name.find('/');
  return slash != name.npos && is_name_part(name.substr(0, slash)) &&
         is_name_part(name.substr(slash + 1));
}

Repository::Repository(std::string name, const Settings& settings)
    : name_(std::move(name)),
      folder_(settings.cache / ("models--" + std::string(name_).replace(name_.find('/'), 1, "--"))),
      offline_(settings.offline),
      remote_(name_, settings) {
  if (const fs::path ref = folder_ / "refs/main"; is_file(ref)) {
    const std::string text = read_file(ref);
    const std::string commit = text.substr(0, text.find_first_of(" \r\n"));
    if (is_sha1(commit)) commit_ = commit;
  }
}

fs::path Repository::snapshot_path(std::string_view file) const {
  return folder_ / "snapshots" / commit_ / file;
}

fs::path Repository::absence_path(std::string_view file) const {
  return folder_ / ".no_exist" / commit_ / file;
}

bool Repository::is_cached(std::string_view file) const {
  return !commit_.empty() && is_file(snapshot_path(file));
}

bool Repository::is_known_absent(std::string_view file) const {
  return !commit_.empty() && is_file(absence_path(file));
}

std::optional<fs::path> Repository::first_of(std::span<const std::string_view> files) {
  for (const std::string_view file : files) {
    if (is_cached(file)) return snapshot_path(file);
  }
  const std::optional<RemoteFile> remote = find_on_hub(files);
  return remote ? store(*remote) : std::nullopt;
}

std::optional<std::string> Repository::locate(std::span<const std::string> files) {
  for (const std::string& file : files) {
    if (is_cached(file)) return file;
  }
  const auto remote = find_on_hub(std::vector<std::string_view>(files.begin(), files.end()));
  return remote ? std::optional(remote->name) : std::nullopt;
}

std::optional<FileView> Repository::peek(const std::string& file) {
  if (is_cached(file)) return view_on_disk(file, snapshot_path(file));
  const std::optional<RemoteFile> remote = find_on_hub(std::array<std::string_view, 1>{file});
  if (!remote) return std::nullopt;
  if (!remote->bytes) return view_on_disk(file, store(*remote).value());
  return FileView{file, fmt::format("{}:{}", name_, file), *remote->bytes,
                  [this, source = *remote](std::int64_t offset, std::span<std::byte> out) {
                    remote_.read(source, offset, out);
                  }};
}

std::optional<RemoteFile> Repository::find_on_hub(std::span<const std::string_view> files) {
  for (const std::string_view file : files) {
    if (is_known_absent(file)) continue;
    RemoteFile remote = describe(file, Remote::Patience::full);
    remember(remote);
    if (remote.exists) return remote;
  }
  // A mirror answers alike for a missing file and a missing model.
  if (commit_.empty()) {
    fail(
        "Cannot find the model {}: there is no such folder, and the hub has no {} under that name.",
        name_, files.front());
  }
  return std::nullopt;
}

std::optional<fs::path> Repository::find_optional(std::string_view file) {
  if (is_cached(file)) return snapshot_path(file);
  if (is_known_absent(file)) return std::nullopt;
  if (commit_.empty() || hub_has_answered_) return store(describe(file, Remote::Patience::full));
  if (offline_ || hub_has_failed_) return std::nullopt;

  // Other tools fill the cache without noting what the model lacks.
  RemoteFile remote;
  try {
    remote = describe(file, Remote::Patience::brief);
  } catch (const Error& error) {
    log::warning("The hub does not say whether {} has more files. Using those in the cache.",
                 name_);
    log::debug("{}", error.what());
    hub_has_failed_ = true;
    return std::nullopt;
  }
  return store(remote);
}

bool Repository::repair(std::string_view file) {
  std::error_code ignored;
  const fs::path path = snapshot_path(file);
  const std::string checksum = fs::read_symlink(path, ignored).filename().string();
  if (offline_ || !is_checksum(checksum) || has_checksum(path, checksum)) return false;
  log::warning("The cached {} of {} is damaged.", file, name_);
  return store(describe(file, Remote::Patience::full)).has_value();
}

RemoteFile Repository::describe(std::string_view file, Remote::Patience patience) {
  if (offline_) {
    fail(
        "{} of {} is not in {}, and HF_HUB_OFFLINE forbids downloading it. Unset that, or name a "
        "folder that holds the model.",
        file, name_, folder_.parent_path().string());
  }
  RemoteFile remote = remote_.describe(file, commit_.empty() ? "main" : commit_, patience);
  hub_has_answered_ = true;
  return remote;
}

// Notes the commit, and that the file is absent if it is.
void Repository::remember(const RemoteFile& file) {
  if (commit_.empty() && !file.commit.empty()) {
    commit_ = file.commit;
    write_file(with_parent_made(folder_ / "refs/main"), commit_);
  }
  if (file.exists || file.commit.empty()) return;
  try {
    write_file(with_parent_made(absence_path(file.name)), "");
  } catch (const Error& error) {
    log::debug("{}", error.what());  // A read-only cache still works; it only asks again.
  }
}

std::optional<fs::path> Repository::store(const RemoteFile& file) {
  remember(file);
  if (!file.exists) return std::nullopt;
  store_blob_and_link(file);
  return snapshot_path(file.name);
}

void Repository::store_blob_and_link(const RemoteFile& file) {
  const std::string name = blob_name(file);
  const fs::path locks = folder_.parent_path() / ".locks" / folder_.filename();
  const FileLock lock(with_parent_made(locks / (name + ".lock")), [&] {
    log::info("Waiting for another process that is downloading {} of {}.", file.name, name_);
  });

  const fs::path blob = folder_ / "blobs" / name;
  if (!is_file(blob) || (!file.checksum.empty() && !has_checksum(blob, file.checksum))) {
    PartialFile partial(with_parent_made(blob.string() + ".incomplete"));
    remote_.download(file, partial);
    partial.finish_as(blob);
  }

  const fs::path link = snapshot_path(file.name);
  std::error_code error;
  if (fs::equivalent(link, blob, error)) return;
  fs::remove(link, error);
  fs::create_symlink(blob.lexically_relative(link.parent_path()), with_parent_made(link), error);
  if (error) fs::rename(blob, link, error);  // Not every file system has links.
  if (error) fail("Cannot create {}: {}.", link.string(), error.message());
}

}  // namespace plait::formats::hub
