#include "kv/disk/entry_folder.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <limits>
#include <optional>
#include <thread>
#include <vector>

#include "base/descriptors.h"
#include "base/error.h"
#include "base/private_folder.h"
#include "base/types.h"
#include "base/units.h"

namespace plait::kv {
namespace {
namespace fs = std::filesystem;

constexpr std::uint64_t kEntryMark = 0x01'766B'7469616C70;  // "plaitkv", and the format's number.
constexpr std::string_view kEntrySuffix = ".kv";
// The bytes of all entries, so that a write need not list them. It is a count and its checksum.
// Writers raise it before they write, so a crash can only leave it too high.
constexpr std::string_view kUsageFile = "usage";
constexpr std::string_view kLockFile = "lock";
constexpr std::string_view kIncompleteFile = "incomplete";
constexpr std::int64_t kFolderOverheadBytes = 16 * kKiB;  // For those files, and the folder's own.

using EntryHeader = std::array<std::uint64_t, 4>;
using UsageRecord = std::array<std::uint64_t, 2>;

EntryHeader header_of(const EntryKey& key, std::span<const std::byte> bytes) {
  return {kEntryMark, key[0], key[1], xxh3(bytes)};
}

UsageRecord record_of(std::uint64_t usage) {
  return {usage, xxh3(std::as_bytes(std::span(&usage, 1)))};
}

class OpenFile {
 public:
  OpenFile(const fs::path& path, OpenMode mode) : file_(open_file(path, mode)) {
    if (file_ == kNoDescriptor) fail_to(mode == OpenMode::read ? "read" : "write", path);
    if (mode == OpenMode::read) return;
    std::error_code ignored;  // The folder is private anyway.
    fs::permissions(path, fs::perms::owner_read | fs::perms::owner_write, ignored);
  }
  ~OpenFile() { close_file(file_); }
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;

  Descriptor descriptor() const { return file_; }

 private:
  Descriptor file_;
};

// It is false for a pipe, which would block whoever opens it.
bool is_file_of_size(const fs::path& path, size_t bytes) {
  std::error_code error;
  return fs::file_size(path, error) == bytes;
}

// Fills both parts, if the file has exactly their size.
bool read_exactly(const fs::path& path, std::span<std::byte> first, std::span<std::byte> second) {
  if (!is_file_of_size(path, first.size() + second.size())) return false;
  try {
    const OpenFile file(path, OpenMode::read);
    std::int64_t offset = 0;
    for (std::span<std::byte> rest : {first, second}) {
      while (!rest.empty()) {
        const std::int64_t count = read_some_at(file.descriptor(), offset, rest);
        if (count <= 0) return false;
        rest = rest.subspan(count);
        offset += count;
      }
    }
    return true;
  } catch (const Error&) {
    return false;
  }
}

// Writers hold the lock, so they can all use one name for a file that is not yet whole.
void write_whole(const fs::path& path, std::span<const std::byte> first,
                 std::span<const std::byte> second, UseTime time) {
  const fs::path incomplete = path.parent_path() / kIncompleteFile;
  std::error_code ignored;
  try {
    {
      const OpenFile file(incomplete, OpenMode::replace);
      for (const std::span<const std::byte> part : {first, second}) {
        if (write_all(file.descriptor(), {reinterpret_cast<const char*>(part.data()), part.size()}))
          continue;
        fail_to("write", path);
      }
    }
    fs::last_write_time(incomplete, time, ignored);
    if (!rename_over(incomplete, path)) fail_to("write", path);
  } catch (const Error&) {
    fs::remove(incomplete, ignored);
    throw;
  }
}

std::optional<std::int64_t> read_usage(const fs::path& folder) {
  constexpr std::uint64_t kMaxUsage = std::uint64_t{1} << 60;
  UsageRecord record{};
  if (!read_exactly(folder / kUsageFile, std::as_writable_bytes(std::span(record)), {}) ||
      record != record_of(record[0]) || record[0] > kMaxUsage) {
    return std::nullopt;
  }
  return static_cast<std::int64_t>(record[0]);
}

// Some file systems flush a file that is renamed over another, so the old one is removed first.
void write_usage(const fs::path& folder, std::int64_t usage) {
  const UsageRecord record = record_of(usage);
  std::error_code ignored;
  fs::remove(folder / kUsageFile, ignored);
  write_whole(folder / kUsageFile, std::as_bytes(std::span(record)), {}, UseTime::clock::now());
}

// Each writer does this again, since the user may have deleted the folder to free the disk.
fs::path prepare_lock_file(const fs::path& folder) {
  std::error_code error;
  for (fs::path parent; const fs::path& part : folder.parent_path()) {
    parent /= part;
    if (parent.has_relative_path() && !fs::exists(parent, error)) make_private_folder(parent);
  }
  make_private_folder(folder);
  return folder / kLockFile;
}

// A process that is suspended while it holds the lock must not keep this one from stopping.
class FolderLock {
 public:
  explicit FolderLock(const fs::path& folder) : file_(prepare_lock_file(folder), OpenMode::lock) {
    constexpr std::chrono::seconds kPatience(5);
    const auto deadline = std::chrono::steady_clock::now() + kPatience;
    while (!lock_if_free(file_.descriptor())) {
      if (std::chrono::steady_clock::now() > deadline) {
        fail("Another process has kept {} locked for {} s.", folder.string(), kPatience.count());
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

 private:
  OpenFile file_;
};

std::string name_of(const EntryKey& key) {
  return fmt::format("{:016x}{:016x}{}", key[0], key[1], kEntrySuffix);
}

// Gives nothing for a file that is no entry. Those are neither counted nor removed.
std::optional<EntryKey> key_in(const std::string& name) {
  constexpr size_t kDigits = 16;
  EntryKey key{};
  if (name.size() != 2 * kDigits + kEntrySuffix.size()) return std::nullopt;
  for (size_t half = 0; half < key.size(); ++half) {
    std::from_chars(&name[half * kDigits], &name[(half + 1) * kDigits], key[half], 16);
  }
  return name_of(key) == name ? std::optional(key) : std::nullopt;
}

}  // namespace

EntryFolder::EntryFolder(const fs::path& parent, std::int64_t max_bytes)
    : path_(fs::absolute(parent) / "plait-prefixes"), max_bytes_(max_bytes) {
  const OpenFile writable(prepare_lock_file(path_), OpenMode::lock);
}

// A file takes whole blocks, and a place in its folder.
std::int64_t EntryFolder::bytes_on_disk(std::int64_t page_bytes) {
  return round_up(page_bytes + std::int64_t{sizeof(EntryHeader)}, 4 * kKiB) + 256;
}

fs::path EntryFolder::path_of(const EntryKey& key) const { return path_ / name_of(key); }

bool EntryFolder::has(const EntryKey& key, std::int64_t bytes) const {
  return is_file_of_size(path_of(key), sizeof(EntryHeader) + bytes);
}

bool EntryFolder::touch(const EntryKey& key, std::int64_t bytes, UseTime used) const {
  if (!has(key, bytes)) return false;
  std::error_code ignored;
  fs::last_write_time(path_of(key), used, ignored);
  return true;
}

bool EntryFolder::read(const EntryKey& key, std::span<std::byte> out) const {
  EntryHeader header{};
  return read_exactly(path_of(key), std::as_writable_bytes(std::span(header)), out) &&
         header == header_of(key, out);
}

void EntryFolder::remove(const EntryKey& key) const {
  std::error_code ignored;
  fs::remove(path_of(key), ignored);
}

// The cache never takes the last of a disk.
std::int64_t EntryFolder::limit_at(std::int64_t used_bytes) const {
  std::error_code error;
  const fs::space_info disk = fs::space(path_, error);
  if (error || disk.capacity == 0) return max_bytes_;
  const auto spare = static_cast<std::int64_t>(std::min<std::uintmax_t>(disk.capacity / 20, kGiB));
  return std::min(max_bytes_, used_bytes + static_cast<std::int64_t>(disk.available) - spare);
}

// Returns the bytes that are left. Each pass lists the folder, and keeps only its oldest entries in
// memory.
std::int64_t EntryFolder::evict_to(std::int64_t wanted_bytes) const {
  struct Found {
    UseTime used;
    EntryKey key;
    std::int64_t bytes;
  };
  constexpr size_t kMaxFound = kMemoryBytes / 2 / sizeof(Found);
  std::error_code error;
  fs::remove(path_ / kIncompleteFile, error);
  while (true) {
    std::vector<Found> oldest;  // It is a heap, whose top is the newest of them.
    std::int64_t usage = kFolderOverheadBytes;
    for (const fs::directory_entry& file : fs::directory_iterator(path_)) {
      const std::optional<EntryKey> key = key_in(file.path().filename().string());
      const std::uintmax_t size = key ? file.file_size(error) : 0;
      if (!key || error) continue;
      const std::int64_t bytes =
          bytes_on_disk(static_cast<std::int64_t>(size) - std::int64_t{sizeof(EntryHeader)});
      usage += bytes;
      oldest.push_back({file.last_write_time(error), *key, bytes});
      std::ranges::push_heap(oldest, {}, &Found::used);
      if (oldest.size() < kMaxFound) continue;
      std::ranges::pop_heap(oldest, {}, &Found::used);
      oldest.pop_back();
    }
    std::ranges::sort_heap(oldest, {}, &Found::used);
    const std::int64_t before = usage;
    for (const Found& entry : oldest) {
      if (usage <= wanted_bytes) break;
      if (fs::remove(path_of(entry.key), error)) usage -= entry.bytes;
    }
    if (usage <= wanted_bytes || usage == before) return usage;
  }
}

void EntryFolder::write(std::span<const Entry> entries) const {
  const auto size_of = [](const Entry& entry) { return bytes_on_disk(std::ssize(entry.bytes)); };
  std::int64_t incoming = 0;
  for (const Entry& entry : entries) incoming += size_of(entry);

  const FolderLock lock(path_);
  const std::optional<std::int64_t> recorded = read_usage(path_);
  std::int64_t usage = recorded ? *recorded : evict_to(std::numeric_limits<std::int64_t>::max());
  std::int64_t limit = limit_at(usage);
  if (usage + incoming > limit) {
    usage = evict_to(kept_of(limit) - incoming);
    limit = limit_at(usage);
  }
  size_t fitting = 0;
  while (fitting < entries.size() && usage + size_of(entries[fitting]) <= limit) {
    usage += size_of(entries[fitting++]);
  }
  write_usage(path_, usage);
  for (const Entry& entry : entries.first(fitting)) {
    const EntryHeader header = header_of(entry.key, entry.bytes);
    write_whole(path_of(entry.key), std::as_bytes(std::span(header)), entry.bytes, entry.used);
  }
  if (fitting < entries.size() && limit < max_bytes_) fail("The disk is nearly full.");
}

void EntryFolder::trim() const {
  const FolderLock lock(path_);
  write_usage(path_, evict_to(max_bytes_));
}

}  // namespace plait::kv
