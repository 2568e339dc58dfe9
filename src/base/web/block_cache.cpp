#include "base/web/block_cache.h"

#include <emscripten/threading.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <list>
#include <memory>
#include <mutex>

#include "base/units.h"

namespace plait {
namespace {

constexpr std::int64_t kCachedBlockBytes = kMiB;
constexpr size_t kCachedBlocks = 32;  // A transposed tensor is read many times, so it should fit.

struct CachedBlock {
  int file;
  std::int64_t start;
  std::mutex filling;  // It guards the rest until `size` is set.
  std::unique_ptr<std::byte[]> bytes;
  std::int64_t size = -1;
};

std::mutex cached_blocks_mutex;
std::list<std::shared_ptr<CachedBlock>> cached_blocks;  // The most recently used is first.

std::shared_ptr<CachedBlock> block_at(int file, std::int64_t start) {
  const std::lock_guard lock(cached_blocks_mutex);
  const auto found = std::ranges::find_if(cached_blocks, [&](const auto& block) {
    return block->file == file && block->start == start;
  });
  if (found != cached_blocks.end()) {
    cached_blocks.splice(cached_blocks.begin(), cached_blocks, found);
  } else {
    if (cached_blocks.size() == kCachedBlocks) cached_blocks.pop_back();
    cached_blocks.push_front(std::make_shared<CachedBlock>(file, start));
  }
  return cached_blocks.front();
}

bool fill_block(CachedBlock& block, std::int64_t file_size) {
  const std::lock_guard lock(block.filling);
  if (block.size >= 0) return true;
  const size_t wanted = std::min(kCachedBlockBytes, file_size - block.start);
  block.bytes.reset(new std::byte[wanted]);
  block.size = ::pread(block.file, block.bytes.get(), wanted, block.start);
  return block.size >= 0;
}

}  // namespace

std::int64_t read_through_block_cache(int file, std::int64_t size, std::int64_t offset,
                                      std::span<std::byte> out) {
  // The other threads' reads wait for this one, which is busy with its own share of the weights.
  if (emscripten_is_main_runtime_thread()) emscripten_main_thread_process_queued_calls();
  if (offset >= size) return 0;
  if (out.size() >= kCachedBlockBytes) {  // The limit keeps a Blob's own copy small.
    return ::pread(file, out.data(), std::min<size_t>(out.size(), 16 * kMiB), offset);
  }
  const std::int64_t skipped = offset % kCachedBlockBytes;
  const std::shared_ptr<CachedBlock> block = block_at(file, offset - skipped);
  if (!fill_block(*block, size)) return -1;
  const auto count = std::clamp<std::int64_t>(block->size - skipped, 0, out.size());
  std::memcpy(out.data(), block->bytes.get() + skipped, count);
  return count;
}

void drop_from_block_cache(int file) {
  const std::lock_guard lock(cached_blocks_mutex);
  std::erase_if(cached_blocks, [&](const auto& block) { return block->file == file; });
}

void empty_block_cache() {
  const std::lock_guard lock(cached_blocks_mutex);
  cached_blocks.clear();
}

std::int64_t block_cache_room() {
  const std::lock_guard lock(cached_blocks_mutex);
  return (kCachedBlocks - cached_blocks.size()) * kCachedBlockBytes;
}

}  // namespace plait
