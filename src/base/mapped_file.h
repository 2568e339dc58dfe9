// A memory-mapped file, and the means to notice when another process writes to it.
#pragma once
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "base/file.h"

namespace plait {

class FileMapping;

// Processes that map one file share its memory, so a write to the file shows in all of them at
// once. Deleting the file, or replacing it by a rename, has no effect on the mapping.
//
// If the file is truncated or its disk fails, the mapping reads as zeros from then on, where the
// system would end the process with SIGBUS. Windows instead keeps writers out while it is mapped.
// Any thread may use it.
class MappedFile {
 public:
  struct Part {
    std::span<const std::byte> bytes;
    std::uint64_t xxh3;
  };

  enum class State {
    unchanged,
    rewritten,  // The bytes are right now, but may have been wrong since the last check.
    changed,    // A file never leaves this state.
  };

  explicit MappedFile(std::shared_ptr<const InputFile> file);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  const InputFile& file() const { return *file_; }

  // Makes a part resident, and adds it to those that check() watches.
  Part fetch(std::int64_t offset, std::int64_t bytes);

  // Takes two system calls, unless the file's times have changed. Then it hashes the parts again,
  // because a rename or a chmod looks the same as a write whose author restored the mtime.
  State check();

 private:
  FileStamp settled_stamp() const;

  std::shared_ptr<const InputFile> file_;
  std::unique_ptr<FileMapping> mapping_;

  std::mutex mutex_;  // Guards the members below.
  std::vector<Part> parts_;
  FileStamp stamp_;
  bool has_changed_ = false;
};

}  // namespace plait
