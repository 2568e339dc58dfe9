#include "base/heap.h"

#include <malloc.h>

#include "base/page_cache.h"

namespace plait {

void release_free_memory() { ::_heapmin(); }

void release_large_blocks_when_freed() {}  // The allocator does so by default.

void fit_heap_to_address_space_limit() {}

void drop_file_from_page_cache(const std::filesystem::path& /*path*/) {}

bool evict_page_cache(std::int64_t /*bytes*/) { return false; }

}  // namespace plait
