// Files that are built up over time, by processes that may stop at any moment or run side by side.
#pragma once
#include <cstdint>
#include <filesystem>
#include <functional>
#include <string_view>

#include "base/file.h"

namespace plait {

// Opens the file or creates it. Whatever was appended stays for a later run to continue.
class PartialFile {
 public:
  explicit PartialFile(std::filesystem::path path);
  ~PartialFile();
  PartialFile(const PartialFile&) = delete;
  PartialFile& operator=(const PartialFile&) = delete;

  const std::filesystem::path& path() const { return path_; }
  std::int64_t size() const;
  bool is_at(
      const std::filesystem::path& path) const;  // Whether the path still leads to this file.

  void append(std::string_view bytes);
  void truncate(std::int64_t size);
  void clear() { truncate(0); }
  void sync();  // Flushes to disk. It does nothing for a pipe or a terminal.
  // Returns false if another process has the lock. The lock ends with this object or the process.
  [[nodiscard]] bool try_lock() const;
  void finish_as(const std::filesystem::path& target);  // Flushes to disk, then renames.

 private:
  std::filesystem::path path_;
  Descriptor descriptor_;
};

// An exclusive lock of the kind that Python's filelock takes. It ends with the process.
class FileLock {
 public:
  FileLock(const std::filesystem::path& path, const std::function<void()>& before_waiting);
  ~FileLock();
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;

 private:
  Descriptor descriptor_;
};

}  // namespace plait
