// A file's bytes, read where the system caches them.
#pragma once
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/file.h"

namespace plait {

// Processes that map one file share its memory. The file may be deleted or replaced meanwhile, but
// not written to.
class MappedFile {
 public:
  explicit MappedFile(std::filesystem::path path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  const InputFile& file() const { return file_; }

  // Makes a part resident, so that a faulty disk gives an Error here and not a signal later.
  std::span<const std::byte> fetch(std::int64_t offset, std::int64_t bytes) const;

 private:
  InputFile file_;
  std::byte* start_ = nullptr;  // Null if the file is empty.
};

}  // namespace plait
