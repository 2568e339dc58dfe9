#include "backend/gpu/graph_cache.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"

namespace plait::backend::gpu {
namespace {

// Graphs take the driver's memory, for which the plan has only an allowance. So the cache holds at
// most this many ops, counted once for each row chunk. That is about 70 graphs of Llama 3 8B.
constexpr std::int64_t kMaxCachedOps = 16384;

}  // namespace

const CapturedGraph& GraphCache::graph_for(const StageBuffers& stage, const ShapeClass& shape) {
  const bool is_body = &stage == &space_.body;
  auto kept = entries_.find({is_body, shape});
  if (kept == entries_.end()) {
    const std::int64_t ops =
        std::ssize(space_.ops_of(stage, shape.pass)) * ceil_div(shape.rows, stage.plan.chunk_rows);
    make_room(ops);
    Entry entry{capture(stage, shape), ops};
    kept = entries_.emplace(std::pair(is_body, shape), std::move(entry)).first;
  }
  kept->second.last_use = ++uses_;
  return kept->second.graph;
}

void GraphCache::make_room(std::int64_t ops) {
  for (const auto& entry : entries_) ops += entry.second.ops;
  while (ops > kMaxCachedOps && !entries_.empty()) {
    const auto oldest = std::ranges::min_element(
        entries_, {}, [](const auto& entry) { return entry.second.last_use; });
    ops -= oldest->second.ops;
    entries_.erase(oldest);
  }
}

// Some drivers take 64 KiB of the GPU for each dispatch, so cached graphs may use up its memory.
CapturedGraph GraphCache::capture(const StageBuffers& stage, const ShapeClass& shape) {
  try {
    return capture_graph(space_, stage, shape);
  } catch (const Error& error) {
    log::debug("Dropping the recorded steps, to try again. {}", error.what());
  }
  entries_.clear();
  return capture_graph(space_, stage, shape);
}

}  // namespace plait::backend::gpu
