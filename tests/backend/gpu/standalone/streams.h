// Runs steps of a Llama with made-up 4-bit weights, as the engine would.
#pragma once
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "backend/gpu/driver.h"

namespace plait::backend {

struct LlamaShape {
  const char* name;
  int layers, width, inner, heads, kv_heads, vocabulary;
  int shrink;  // Workloads are this many times shorter than on a real GPU.
};

// It is the largest of a few that fits, or a toy on a software driver.
LlamaShape shape_for(const Backend& backend, const gpu::DeviceInfo& info);

// A step in which each stream has pages of its own, and computes `tokens` from `depth` on.
struct Workload {
  int streams;
  int depth;
  int tokens = 1;

  bool is_prefill() const { return tokens > kPageTokens; }
  int pages_each() const { return ceil_div(depth + tokens, kPageTokens); }
  std::string name() const;
};

// The first ones are a prompt, one stream, 32 streams, and one stream at a long context.
inline constexpr int kMainWorkloads = 4;
std::vector<Workload> workloads_for(const LlamaShape& shape);

class Streams {
 public:
  // The cache is as large as the workloads need, if the device has the room.
  Streams(Backend& backend, const gpu::DeviceInfo& info, const LlamaShape& shape,
          const std::vector<Workload>& workloads);

  const program::Program& program() const { return program_; }
  const Footprint& footprint() const { return footprint_; }
  std::int64_t device_bytes() const;
  bool holds(const Workload& work) const {
    return work.streams * work.pages_each() <= capacity_.pages;
  }

  // Gives every page the keys and values of a real prompt, since zeros draw less power.
  void fill_cache();
  // Runs one step, until the best tokens are known. A token's id depends only on its position.
  void step(const Workload& work);
  // The timing follows a first run, which captures the step's graph.
  double median_seconds(const Workload& work);
  // As above, but each step is queued behind the last, with the tokens that it drew.
  double queued_seconds(const Workload& work);
  // Runs one step, and returns the logits of its last row.
  std::vector<float> last_logits(const Workload& work);

 private:
  void prepare(const Workload& work);

  int vocabulary_;
  program::Program program_;
  Capacity capacity_;
  Footprint footprint_;
  std::unique_ptr<Executor> executor_;
  std::vector<std::vector<std::vector<PageId>>> tables_;  // Each stream has one cache group.
  Batch batch_;
  std::vector<int> picked_;
  std::vector<TopKRequest> requests_;
};

// Times `run` at least three times and for `min_seconds`.
double median_seconds_of(const std::function<void()>& run, double min_seconds = 0.25);

}  // namespace plait::backend
