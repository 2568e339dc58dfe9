#include "speculation/feature_store.h"

#include <algorithm>
#include <cstring>

#include "base/half.h"
#include "kv/sizing.h"
#include "models/model.h"

namespace plait::speculation {
namespace {

bool is_narrow(const backend::Capacity& target) {
  return target.cache_type != backend::CacheType::f32;
}

std::int64_t row_bytes(const backend::Capacity& target, int width) {
  return std::int64_t{width} * (is_narrow(target) ? 2 : 4);
}

int widest_group(const std::vector<program::CacheGroup>& groups) {
  const auto reach = [](const program::CacheGroup& group) {
    return kv::visible_pages(group.window);
  };
  return static_cast<int>(std::ranges::max_element(groups, {}, reach) - groups.begin());
}

}  // namespace

FeatureStore::FeatureStore(const program::CacheLayout& target_layout,
                           const backend::Capacity& target, int width)
    : group_(widest_group(target_layout.groups)),
      width_(width),
      narrow_(is_narrow(target)),
      row_bytes_(row_bytes(target, width)),
      rows_(memory_bytes(target, width), "the draft head's features") {}

std::int64_t FeatureStore::memory_bytes(const backend::Capacity& target, int width) {
  return row_bytes(target, width) * kPageTokens * target.pages;
}

void FeatureStore::record(const backend::Batch& batch, backend::Executor& target) {
  for (const backend::PageCopy& copy : batch.copies) {
    std::memmove(row(copy.to, 0), row(copy.from, 0), row_bytes_ * kPageTokens);
  }
  const backend::Rows features = target.read(models::kFeatures);
  int next = 0;
  for (const backend::Segment& segment : batch.segments) {
    const int end = segment.first_position + segment.token_count;
    for (int position = segment.first_position; position < end; ++position) {
      std::byte* out = row(segment.page_tables[group_][position / kPageTokens], position);
      const std::span<const float> values = features[next++];
      if (narrow_) {
        std::ranges::transform(values, reinterpret_cast<BFloat16*>(out),
                               [](float value) { return to_bfloat16(value); });
      } else {
        std::memcpy(out, values.data(), row_bytes_);
      }
    }
  }
}

int FeatureStore::first_position(const scheduler::Sequence& sequence) const {
  const std::vector<PageId>& table = sequence.tables.groups()[group_];
  // The pages of sink tokens may lie before the gap.
  const auto gap = std::find(table.rbegin(), table.rend(), kNoPage);
  return static_cast<int>(table.rend() - gap) * kPageTokens;
}

void FeatureStore::read(const scheduler::Sequence& sequence, int first,
                        std::span<float> rows) const {
  const std::vector<PageId>& table = sequence.tables.groups()[group_];
  for (int position = first; !rows.empty(); ++position, rows = rows.subspan(width_)) {
    const std::byte* stored = row(table[position / kPageTokens], position);
    if (narrow_) {
      const std::span values(reinterpret_cast<const BFloat16*>(stored), width_);
      std::ranges::transform(values, rows.begin(), [](BFloat16 value) { return to_float(value); });
    } else {
      std::memcpy(rows.data(), stored, row_bytes_);
    }
  }
}

std::byte* FeatureStore::row(PageId page, int position) const {
  return rows_.data() + (std::int64_t{page} * kPageTokens + position % kPageTokens) * row_bytes_;
}

}  // namespace plait::speculation
