#include "base/posix/variant.h"

#include <fcntl.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <string>

namespace plait {

FileTimes times_of(const struct stat& status) { return {status.st_mtim, status.st_ctim}; }

bool open_pipe(std::array<int, 2>& ends) { return ::pipe2(ends.data(), O_CLOEXEC) == 0; }

char** environment_block() { return environ; }

void die_with_parent() { ::prctl(PR_SET_PDEATHSIG, SIGKILL); }

void prefer_huge_pages(void* start, size_t bytes) { ::madvise(start, bytes, MADV_HUGEPAGE); }

void read_ahead(void* page, size_t bytes) {
  constexpr int kPopulateRead = 22;  // MADV_POPULATE_READ, which the headers of old systems lack.
  ::madvise(page, bytes, kPopulateRead);
}

// On tmpfs, a write through another mapping need not move the file's times.
int watch_for_writers(int file) {
  const int events = ::inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
  ::inotify_add_watch(events, ("/proc/self/fd/" + std::to_string(file)).c_str(), IN_CLOSE_WRITE);
  return events;
}

}  // namespace plait
