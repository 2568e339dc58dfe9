// The calls on memory that each platform supplies, for Arena and MappedFile.
#pragma once
#include <cstddef>
#include <filesystem>
#include <memory>

#include "base/file.h"

namespace plait {

// After a failure, last_error() says why.
void* reserve_memory(size_t bytes);  // Gives null if it fails.
bool commit_memory(void* start, size_t bytes);
void release_memory(void* start, size_t bytes);

// A read-only view of a whole file, which must stay open.
class FileMapping {
 public:
  FileMapping(Descriptor file, size_t bytes, const std::filesystem::path& name);  // Or throws.
  ~FileMapping();
  FileMapping(const FileMapping&) = delete;
  FileMapping& operator=(const FileMapping&) = delete;

  const std::byte* data() const { return start_; }
  void prefetch(size_t offset, size_t bytes) const;  // This is quicker than a fault for each page.
  bool has_faulted() const;                          // Whether zeros stand in for the file.
  bool take_news_of_writer() const;  // Whether one has closed the file since the last call.

 private:
  class Guard;

  std::unique_ptr<Guard> guard_;
  std::byte* start_ = nullptr;
  size_t bytes_;
};

}  // namespace plait
