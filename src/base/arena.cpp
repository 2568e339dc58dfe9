#include "base/arena.h"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "base/error.h"
#include "base/units.h"

namespace plait {

Arena::Arena(std::int64_t bytes, std::string_view purpose)
    : bytes_(std::max<std::int64_t>(bytes, 1)) {
  start_ = ::mmap(nullptr, bytes_, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start_ == MAP_FAILED) {
    const std::string reason = std::generic_category().message(errno);
    fail("Cannot reserve {} for {}: {}. Set a lower --memory-limit.", format_bytes(bytes), purpose,
         reason);
  }
#ifdef MADV_HUGEPAGE
  // This is only advice, but decoding is slower without it.
  ::madvise(start_, bytes_, MADV_HUGEPAGE);
#endif
}

Arena::~Arena() { ::munmap(start_, bytes_); }

}  // namespace plait
