// The files of the prefix cache on disk: one entry for each page, named by a hash of all that its
// bytes depend on. Any number of models and processes may share a folder.
//
// An entry is a header and then the page. The header has the format's mark, the key and a checksum,
// so an entry that is cut, damaged, renamed or of another format fails to read. Nothing is synced:
// what a crash leaves is such an entry. A file's mtime is when it was last used.
#pragma once
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>

#include "base/digest.h"

namespace plait::kv {

using EntryKey = WideHash;
using UseTime = std::filesystem::file_time_type;

// Any thread may use it. Only the constructor, write() and trim() throw.
class EntryFolder {
 public:
  struct Entry {
    EntryKey key;
    std::span<const std::byte> bytes;
    UseTime used;
  };

  static constexpr std::int64_t kMemoryBytes = 2 << 20;  // What an eviction takes.

  // The entries go in a folder of their own in `parent`, which only this user can open.
  EntryFolder(const std::filesystem::path& parent, std::int64_t max_bytes);

  const std::filesystem::path& path() const { return path_; }
  static std::int64_t bytes_on_disk(std::int64_t page_bytes);
  // An eviction leaves this much, so that the next is far off.
  std::int64_t kept_bytes() const { return kept_of(max_bytes_); }

  bool has(const EntryKey& key, std::int64_t bytes) const;  // It reads only the size.
  bool touch(const EntryKey& key, std::int64_t bytes, UseTime used) const;  // Returns has().
  bool read(const EntryKey& key, std::span<std::byte> out) const;
  void remove(const EntryKey& key) const;

  // Evicts the least recently used entries to make room, and leaves out those that cannot fit.
  void write(std::span<const Entry> entries) const;
  void trim() const;  // Counts the entries afresh, and evicts any that pass the limit.

 private:
  static std::int64_t kept_of(std::int64_t limit) { return limit - limit / 8; }

  std::filesystem::path path_of(const EntryKey& key) const;
  std::int64_t limit_at(std::int64_t used_bytes) const;
  std::int64_t evict_to(std::int64_t wanted_bytes) const;

  std::filesystem::path path_;
  std::int64_t max_bytes_;
};

}  // namespace plait::kv
