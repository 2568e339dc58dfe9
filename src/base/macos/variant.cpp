#include "base/posix/variant.h"

#include <crt_externs.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <thread>

namespace plait {

FileTimes times_of(const struct stat& status) { return {status.st_mtimespec, status.st_ctimespec}; }

bool open_pipe(std::array<int, 2>& ends) {
  if (::pipe(ends.data()) != 0) return false;
  for (const int end : ends) ::fcntl(end, F_SETFD, FD_CLOEXEC);
  return true;
}

char** environment_block() { return *::_NSGetEnviron(); }

// No signal comes when the parent dies, but an orphan gets another parent.
void die_with_parent() {
  std::thread([parent = ::getppid()] {
    while (::getppid() == parent) std::this_thread::sleep_for(std::chrono::milliseconds(200));
    ::_exit(1);
  }).detach();
}

void prefer_huge_pages(void* /*start*/, size_t /*bytes*/) {}

void read_ahead(void* page, size_t bytes) { ::madvise(page, bytes, MADV_WILLNEED); }

int watch_for_writers(int /*file*/) { return -1; }

}  // namespace plait
