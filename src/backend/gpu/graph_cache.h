// An executor's captured graphs, in an LRU cache.
#pragma once
#include <cstdint>
#include <map>
#include <utility>

#include "backend/gpu/captured_graph.h"

namespace plait::backend::gpu {

class GraphCache {
 public:
  explicit GraphCache(const Workspace& space) : space_(space) {}

  // `stage` is the workspace's body or output stage. The result lasts until the next call.
  const CapturedGraph& graph_for(const StageBuffers& stage, const ShapeClass& shape);

 private:
  struct Entry {
    CapturedGraph graph;
    std::int64_t ops = 0;
    std::int64_t last_use = 0;
  };

  void make_room(std::int64_t ops);
  CapturedGraph capture(const StageBuffers& stage, const ShapeClass& shape);

  const Workspace& space_;
  std::map<std::pair<bool, ShapeClass>, Entry> entries_;  // The flag is set for the body.
  std::int64_t uses_ = 0;
};

}  // namespace plait::backend::gpu
