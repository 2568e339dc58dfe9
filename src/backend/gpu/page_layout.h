// Where KV heads lie in a GPU's pages.
#pragma once
#include <vector>

#include "backend/gpu/kernel_interface.h"
#include "backend/gpu/pool.h"

namespace plait::backend::gpu {

constexpr int padded_head_size(int head_size) { return round_up(head_size, kStripSize); }

// The pool's unit holds one head of the widest group, or several of a narrower one. Its slots are
// as large as the largest layer, so a layer seldom lies in more than one buffer.
class PageLayout {
 public:
  // Some of an op's KV heads, which lie together in one group's pages and in one buffer.
  struct Heads {
    const Pool::Part& part;
    int group;
    int first;  // It counts among the op's.
    int count;
    std::int64_t first_byte;  // It counts within the part's share of a page.
    std::int64_t bytes_each;
  };

  PageLayout(const program::Program& program, int cache_bits);

  std::vector<PoolPlan::Slot> slots() const;
  std::vector<Heads> heads_of(const program::CacheLayout& cache, const program::Attention& op,
                              const Pool& pool) const;

 private:
  struct Group {
    int heads_per_unit;
    std::int64_t head_bytes;
  };

  std::vector<Group> groups_;
  std::int64_t unit_bytes_ = 0;
  int page_units_ = 0;
  int slot_units_ = 0;
};

}  // namespace plait::backend::gpu
