#include "base/heap.h"

#include <cstdlib>  // Defines __GLIBC__.

#ifdef __GLIBC__
#include <malloc.h>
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

}  // namespace plait
