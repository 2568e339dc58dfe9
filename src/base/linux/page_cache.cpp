#include "base/page_cache.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/machine.h"
#include "base/units.h"

namespace plait {

void drop_file_from_page_cache(const std::filesystem::path& path) {
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return;
  ::posix_fadvise(descriptor, 0, 0, POSIX_FADV_DONTNEED);
  ::close(descriptor);
}

// The kernel does evict the cache for ordinary memory, so this takes some and gives it back.
bool evict_page_cache(std::int64_t bytes) {
  const auto available = free_memory();
  if (!available || available->bytes < bytes + 128 * kMiB) return false;
  void* start = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  return start != MAP_FAILED && ::munmap(start, bytes) == 0;
}

}  // namespace plait
