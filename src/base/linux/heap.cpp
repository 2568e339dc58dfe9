#include "base/heap.h"

#include <cstdlib>  // Defines __GLIBC__.

#ifdef __GLIBC__
#include <malloc.h>
#include <sys/resource.h>
#endif

namespace plait {

void release_free_memory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

// By default glibc raises both thresholds as large blocks are freed, until each thread's heap may
// keep 64 MiB at its top, where malloc_trim() does not reach.
void release_large_blocks_when_freed() {
#ifdef __GLIBC__
  constexpr int kLargeBlockBytes = 1 << 20;
  mallopt(M_MMAP_THRESHOLD, kLargeBlockBytes);
  mallopt(M_TRIM_THRESHOLD, kLargeBlockBytes);
#endif
}

void fit_heap_to_address_space_limit() {
#ifdef __GLIBC__
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) mallopt(M_ARENA_MAX, 1);
#endif
}

}  // namespace plait
