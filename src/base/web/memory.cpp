// Arenas come from the heap, since WebAssembly has one linear memory and no mappings.
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "base/descriptors.h"
#include "base/heap.h"
#include "base/page_cache.h"
#include "base/virtual_memory.h"
#include "base/web/block_cache.h"

namespace plait {

void* reserve_memory(size_t bytes) {
  void* start = nullptr;
  errno = ::posix_memalign(&start, 4096, bytes);
  return start;
}

// Until this touches it, memory that the heap has never used is not resident.
bool commit_memory(void* start, size_t bytes) {
  std::memset(start, 0, bytes);
  return true;
}

void release_memory(void* start, size_t /*bytes*/) { std::free(start); }

class FileMapping::Guard {};

FileMapping::FileMapping(Descriptor /*file*/, size_t bytes, const std::filesystem::path& name)
    : bytes_(bytes) {
  fail_to("map", name, make_error_code(std::errc::not_supported));
}

FileMapping::~FileMapping() = default;
void FileMapping::prefetch(size_t /*offset*/, size_t /*bytes*/) const {}
bool FileMapping::has_faulted() const { return bytes_ > 0; }
bool FileMapping::take_news_of_writer() const { return false; }

void release_free_memory() { empty_block_cache(); }
void release_large_blocks_when_freed() {}
void fit_heap_to_address_space_limit() {}

void drop_file_from_page_cache(const std::filesystem::path& /*path*/) {}
bool evict_page_cache(std::int64_t /*bytes*/) { return false; }

}  // namespace plait
