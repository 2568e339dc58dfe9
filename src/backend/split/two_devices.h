// What both ways to divide a program between the CPU and a GPU share.
#pragma once
#include <algorithm>
#include <memory>

#include "backend/backend.h"

namespace plait::backend {

struct SplitWeights final : Weights {
  std::shared_ptr<const Weights> on_cpu;
  std::shared_ptr<const Weights> on_gpu;
};

// Each of `load_on_gpu` and `load_on_cpu` takes a Progress. The GPU goes first: it is the likelier
// to refuse.
template <class OnGpu, class OnCpu>
std::shared_ptr<const Weights> load_both(const program::Program& gpu_part, const OnGpu& load_on_gpu,
                                         const program::Program& cpu_part, const OnCpu& load_on_cpu,
                                         const Backend::Progress& progress) {
  std::int64_t gpu_bytes = 0;
  for (const program::Weight& weight : gpu_part.weights) gpu_bytes += weight.bytes();
  std::int64_t all_bytes = gpu_bytes;
  for (const program::Weight& weight : cpu_part.weights) all_bytes += weight.bytes();
  const auto after = [&](std::int64_t earlier) -> Backend::Progress {
    if (!progress) return {};
    return [&, earlier](std::int64_t loaded, std::int64_t /*total*/) {
      progress(std::min(earlier + loaded, all_bytes), all_bytes);
    };
  };
  auto weights = std::make_shared<SplitWeights>();
  weights->on_gpu = load_on_gpu(after(0));
  weights->on_cpu = load_on_cpu(after(gpu_bytes));
  return weights;
}

// Leaves all but submit() to the GPU's executor. The CPU takes part in each step, so none is
// queued.
class GpuLedExecutor : public Executor {
 public:
  void wait() final { on_gpu().wait(); }
  void pick(std::span<const int> rows) final { on_gpu().pick(rows); }
  Rows read(std::string_view output) final { return on_gpu().read(output); }
  Rows read_some(std::string_view output, std::span<const int> rows) final {
    return on_gpu().read_some(output, rows);
  }
  std::span<const TopK> top_k(std::string_view output,
                              std::span<const TopKRequest> requests) final {
    return on_gpu().top_k(output, requests);
  }
  void warm_up() final { on_gpu().warm_up(); }

 private:
  virtual Executor& on_gpu() = 0;
};

}  // namespace plait::backend
