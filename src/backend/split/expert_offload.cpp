#include "backend/split/expert_offload.h"

#include "backend/host/host_executor.h"
#include "backend/split/two_devices.h"
#include "base/error.h"
#include "program/split_experts.h"

namespace plait::backend {
namespace {
using program::ExpertSplit;

bool moves_experts(const program::Program& program, const Placement& placement) {
  return placement.cpu_experts > 0 && program::count_routed_layers(program) > 0;
}

// The last layer's experts run on picked rows.
Capacity capacity_of_experts(const Capacity& whole) {
  return {.step_tokens = std::max(whole.step_tokens, whole.picked_rows),
          .picked_rows = 0,
          .pages = 0,
          .states = 0};
}

class OffloadingExecutor final : public GpuLedExecutor, private Offloader {
 public:
  OffloadingExecutor(Backend& cpu, Backend& gpu, const ExpertSplit& parts,
                     const SplitWeights& weights, Capacity capacity)
      : experts_(cpu.bind(parts.experts, weights.on_cpu, capacity_of_experts(capacity))) {
    capacity.offloader = this;
    rest_ = gpu.bind(parts.rest, weights.on_gpu, capacity);
  }

  void submit(const Batch& batch) override { rest_->submit(batch); }
  std::int64_t saved_bytes(PageKind kind) const override { return rest_->saved_bytes(kind); }
  void save(PageKind kind, std::span<const SavedPage> pages) override { rest_->save(kind, pages); }
  void restore(PageKind kind, std::span<const SavedPage> pages) override {
    rest_->restore(kind, pages);
  }

 private:
  Executor& on_gpu() override { return *rest_; }

  Rows run(const program::Offload& op, int rows, const Rows& in) override {
    auto& host = dynamic_cast<HostExecutor&>(*experts_);
    constexpr size_t kOps = ExpertSplit::kOpsPerCallee;
    return host.call(std::span(host.program().body.ops).subspan(op.callee * kOps, kOps), rows, in);
  }

  std::unique_ptr<Executor> experts_;
  std::unique_ptr<Executor> rest_;
};

}  // namespace

std::array<Footprint, 2> ExpertOffload::footprints(const program::Program& program,
                                                   const Capacity& capacity) const {
  if (!moves_experts(program, capacity.placement)) return {{{}, gpu_.footprint(program, capacity)}};
  const ExpertSplit parts = program::split_experts(program, capacity.placement.cpu_experts);
  return {cpu_.footprint(parts.experts, capacity_of_experts(capacity)),
          gpu_.footprint(parts.rest, capacity)};
}

std::shared_ptr<const Weights> ExpertOffload::load(const program::Program& program,
                                                   const program::WeightSource& source,
                                                   const Backend::LoadOptions& options) const {
  std::shared_ptr<const Weights> lender = options.lender;
  while (const auto both = std::dynamic_pointer_cast<const SplitWeights>(lender)) {
    lender = both->on_gpu;
  }
  if (!moves_experts(program, options.placement)) {
    return gpu_.load(program, source, {options.progress, options.placement, lender});
  }
  const ExpertSplit parts = program::split_experts(program, options.placement.cpu_experts);
  return load_both(
      parts.rest,
      [&](auto progress) {
        return gpu_.load(parts.rest, source, {progress, {}, lender});
      },
      parts.experts, [&](auto progress) { return cpu_.load(parts.experts, source, {progress}); },
      options.progress);
}

std::unique_ptr<Executor> ExpertOffload::bind(const program::Program& program,
                                              std::shared_ptr<const Weights> weights,
                                              const Capacity& capacity) const {
  if (!moves_experts(program, capacity.placement)) {
    return gpu_.bind(program, std::move(weights), capacity);
  }
  const auto* both = dynamic_cast<const SplitWeights*>(weights.get());
  PLAIT_CHECK(both != nullptr);
  return std::make_unique<OffloadingExecutor>(
      cpu_, gpu_, program::split_experts(program, capacity.placement.cpu_experts), *both, capacity);
}

}  // namespace plait::backend
