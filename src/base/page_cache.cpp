#include "base/page_cache.h"

namespace plait {
namespace {

thread_local FilesRead* noting_reads = nullptr;

}  // namespace

FilesRead::Scope::Scope(FilesRead& files) { noting_reads = &files; }
FilesRead::Scope::~Scope() { noting_reads = nullptr; }

void FilesRead::note(const std::filesystem::path& path) {
  if (noting_reads == nullptr) return;
  const std::lock_guard lock(noting_reads->mutex_);
  noting_reads->paths_.insert(path);
}

// Whole files are dropped, since the kernel reads ahead of the ranges that were asked for.
void FilesRead::drop_from_page_cache() const {
  const std::lock_guard lock(mutex_);
  for (const std::filesystem::path& path : paths_) drop_file_from_page_cache(path);
}

}  // namespace plait
