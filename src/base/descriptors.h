// What the files of base/ share in their use of file descriptors. No other layer includes it.
#pragma once
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <string_view>
#include <system_error>

#include "base/error.h"

namespace plait {

// Throws an Error such as "Cannot `verb` `name`: No such file or directory."
[[noreturn]] inline void fail_to(std::string_view verb, std::string_view name, int code) {
  fail("Cannot {} {}: {}.", verb, name, std::generic_category().message(code));
}

// Returns whether it wrote everything. If it did not, errno says why.
inline bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) bytes.remove_prefix(count);
  }
  return true;
}

// Some network file systems have no locks. There the work goes ahead without one.
inline bool lock_if_free(int descriptor) {
  return ::flock(descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

inline void wait_for_lock(int descriptor) {
  while (::flock(descriptor, LOCK_EX) != 0 && errno == EINTR) continue;
}

}  // namespace plait
