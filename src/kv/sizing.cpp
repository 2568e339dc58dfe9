#include "kv/sizing.h"

#include <algorithm>
#include <cstdint>
#include <limits>

#include "base/types.h"

namespace plait::kv {
namespace {

constexpr int kUnbounded = std::numeric_limits<int>::max();

std::int64_t pages_of(std::int64_t tokens) { return ceil_div(tokens, kPageTokens); }

int saturated(std::int64_t pages) {
  return static_cast<int>(std::min<std::int64_t>(pages, kUnbounded));
}

}  // namespace

int visible_pages(const program::Window& window, int min_step) {
  // A window that starts inside a page touches one page more than its length needs.
  const std::int64_t seen = std::int64_t{window.size} + min_step - 1;
  return window.size == 0 ? kUnbounded
                          : saturated(pages_of(seen - 1) + 1 + pages_of(window.sink_tokens));
}

int pool_pages(const program::CacheLayout& layout, int tokens, int max_sequences, int step_tokens) {
  std::int64_t pages = 0;
  for (const program::CacheGroup& group : layout.groups) {
    const std::int64_t max_held =
        (std::int64_t{visible_pages(group.window)} + 1) * max_sequences + pages_of(step_tokens);
    pages += std::min(pages_of(tokens), max_held);
  }
  return saturated(pages);
}

int sequence_pages(const program::CacheLayout& layout, int tokens, int min_step) {
  std::int64_t pages = 0;
  for (const program::CacheGroup& group : layout.groups) {
    pages += std::min<std::int64_t>(pages_of(tokens), visible_pages(group.window, min_step));
  }
  return saturated(pages);
}

int longest_sequence(const program::CacheLayout& layout, int pages, int context_tokens,
                     int min_step) {
  int fits = 0;
  int bound = context_tokens;
  while (fits < bound) {
    const int middle = bound - (bound - fits) / 2;
    if (sequence_pages(layout, middle, min_step) <= pages) {
      fits = middle;
    } else {
      bound = middle - 1;
    }
  }
  return fits;
}

}  // namespace plait::kv
