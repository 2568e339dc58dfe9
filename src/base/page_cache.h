// Frees the page cache for a GPU that shares main memory. A Jetson's driver does not evict it.
// Only Linux needs this, and elsewhere it does nothing.
#pragma once
#include <cstdint>
#include <filesystem>
#include <mutex>
#include <set>

namespace plait {

// Collects the files that InputFile::read_at() reads on some threads.
class FilesRead {
 public:
  // This thread's reads are noted in `files` while it lasts.
  class Scope {
   public:
    explicit Scope(FilesRead& files);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
  };

  static void note(const std::filesystem::path& path);  // Does nothing outside a Scope.

  void drop_from_page_cache() const;  // Pages that some process has mapped stay.

 private:
  mutable std::mutex mutex_;
  std::set<std::filesystem::path> paths_;
};

void drop_file_from_page_cache(const std::filesystem::path& path);

// Has the kernel evict enough of the page cache to leave `bytes` free, which needs no privilege.
// Returns false, having done nothing, if that much is not available.
bool evict_page_cache(std::int64_t bytes);

}  // namespace plait
