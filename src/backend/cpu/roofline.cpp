#include "backend/cpu/roofline.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>

#include "base/arena.h"
#include "base/units.h"

namespace plait::backend::cpu {
namespace {

constexpr std::int64_t kLineBytes = 64;
constexpr int kMaxReadStreams = 16;
// Each read stream has a prime number of lines, so that they fall in different cache sets.
constexpr std::int64_t kChunkBytes = kMaxReadStreams * 4099 * kLineBytes;

// Returns the sum of what the items return, divided by the seconds that all of them take.
template <class Task>
double rate_of(ThreadPool& pool, int items, const Task& task) {
  std::atomic<std::int64_t> amount = 0;
  const auto start = std::chrono::steady_clock::now();
  pool.for_each(items, [&](int item, int /*thread*/) { amount += task(item); });
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  return static_cast<double>(amount) / taken.count();
}

// One byte brings in its whole line, and leaves the core free to have many lines on their way.
std::int64_t read_chunk(const char* chunk, int read_streams, std::int64_t prefetch_bytes) {
  const std::int64_t read_stream_bytes = kChunkBytes / read_streams;
  for (std::int64_t first = 0; first < read_stream_bytes; first += kLineBytes) {
    for (std::int64_t at = first; at < kChunkBytes; at += read_stream_bytes) {
      if (prefetch_bytes > 0) __builtin_prefetch(chunk + at + prefetch_bytes);
      [[maybe_unused]] const char byte = *static_cast<const volatile char*>(chunk + at);
    }
  }
  return kChunkBytes;
}

// Cores differ in the pattern that they read fastest, so this is the best of several.
double read_bandwidth(ThreadPool& pool, std::int64_t spare_bytes) {
  constexpr std::int64_t kMinBytes = 128 * kMiB;
  constexpr std::int64_t kPrefetchBytes = kKiB;
  // A core has a few MiB of cache, and seldom over 16.
  const std::int64_t wanted = std::max(512 * kMiB, 64 * kMiB * pool.threads());
  const std::int64_t bytes = std::min(wanted, spare_bytes);
  if (bytes < kMinBytes) return 0;

  const Arena memory(bytes, "measuring the read bandwidth");
  const int chunks = static_cast<int>((bytes - kPrefetchBytes) / kChunkBytes);
  const auto chunk = [&](int index) { return memory.data<char>() + index * kChunkBytes; };
  // Pages that were never written are all the same page.
  pool.for_each(chunks,
                [&](int index, int /*thread*/) { std::memset(chunk(index), 1, kChunkBytes); });
  double best = 0;
  for (int pass = 0; pass < 2; ++pass) {
    for (int read_streams = 1; read_streams <= kMaxReadStreams; read_streams *= 2) {
      for (const std::int64_t ahead : {std::int64_t{0}, kPrefetchBytes}) {
        const auto read = [&](int index) { return read_chunk(chunk(index), read_streams, ahead); };
        best = std::max(best, rate_of(pool, chunks, read));
      }
    }
  }
  return best;
}

double integer_peak(const Kernels& kernels, ThreadPool& pool) {
  constexpr int kItemsPerThread = 64;
  constexpr int kRounds = 1 << 14;
  const auto multiply = [&](int /*item*/) { return 2 * kernels.multiply_at_peak(kRounds); };
  double best = 0;
  for (int pass = 0; pass < 10; ++pass) {
    best = std::max(best, rate_of(pool, kItemsPerThread * pool.threads(), multiply));
  }
  return best;
}

}  // namespace

Roofline measure_roofline(const Kernels& kernels, ThreadPool& pool, std::int64_t spare_bytes) {
  return {read_bandwidth(pool, spare_bytes), integer_peak(kernels, pool)};
}

}  // namespace plait::backend::cpu
