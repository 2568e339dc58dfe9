// Stands in for a page cache. Weights are read in small pieces on all threads, but only the main
// thread can call JavaScript's files, and each read of a Blob is a message to another process.
#pragma once
#include <cstddef>
#include <cstdint>
#include <span>

namespace plait {

// Works as pread() does, on a file of that size. Any thread may call these.
std::int64_t read_through_block_cache(int file, std::int64_t size, std::int64_t offset,
                                      std::span<std::byte> out);

void drop_from_block_cache(int file);
void empty_block_cache();
std::int64_t block_cache_room();  // The bytes that it may yet take.

}  // namespace plait
