#include "backend/gpu/page_layout.h"

#include <algorithm>

namespace plait::backend::gpu {

PageLayout::PageLayout(const program::Program& program, int cache_bits) {
  const auto elements_of = [](const program::CacheGroup& group) {
    return padded_head_size(group.key_size) + padded_head_size(group.value_size);
  };
  int widest = 0;
  for (const program::CacheGroup& group : program.cache.groups) {
    if (group.heads > 0) widest = std::max(widest, elements_of(group));
  }
  for (const program::CacheGroup& group : program.cache.groups) {
    // kernels/cache.glsl describes a head's layout.
    const std::int64_t token_bytes =
        elements_of(group) * cache_bits / 8 + (cache_bits == 8 ? 2 * kWordBytes : 0);
    const int per_unit = group.heads > 0 ? std::min(widest / elements_of(group), group.heads) : 0;
    groups_.push_back({per_unit, token_bytes * kPageTokens});
    unit_bytes_ = std::max(unit_bytes_, per_unit * groups_.back().head_bytes);
    if (per_unit > 0) page_units_ = std::max(page_units_, ceil_div(group.heads, per_unit));
  }
  for (const program::Op& op : program.body.ops) {
    if (const auto* layer = std::get_if<program::Attention>(&op)) {
      const int per_unit = groups_[layer->cache_group].heads_per_unit;
      slot_units_ = std::max(slot_units_, ceil_div(layer->shape.kv_heads, per_unit));
    }
  }
}

std::vector<PoolPlan::Slot> PageLayout::slots() const {
  std::vector<PoolPlan::Slot> slots;
  for (int first = 0; first < page_units_; first += slot_units_) {
    slots.push_back({std::min(slot_units_, page_units_ - first), unit_bytes_});
  }
  return slots;
}

std::vector<PageLayout::Heads> PageLayout::heads_of(const program::CacheLayout& cache,
                                                    const program::Attention& op,
                                                    const Pool& pool) const {
  std::vector<Heads> all;
  for (int head = 0; head < op.shape.kv_heads; ++head) {
    const auto [group, slot] = cache.place(op, head);
    const auto [per_unit, bytes] = groups_[group];
    const int unit = slot / per_unit;
    const std::span<const Pool::Part> parts = pool.parts(unit / slot_units_);
    const Pool::Part& part = *std::prev(
        std::ranges::upper_bound(parts, unit % slot_units_, {}, &Pool::Part::first_unit));
    if (!all.empty() && &all.back().part == &part && all.back().group == group) {
      ++all.back().count;
    } else {
      const int before = (unit % slot_units_ - part.first_unit) * per_unit + slot % per_unit;
      all.push_back({part, group, head, 1, before * bytes, bytes});
    }
  }
  return all;
}

}  // namespace plait::backend::gpu
