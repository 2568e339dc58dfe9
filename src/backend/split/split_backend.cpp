#include "backend/split/split_backend.h"

#include <algorithm>
#include <utility>

#include "backend/split/expert_offload.h"
#include "backend/split/two_devices.h"
#include "base/error.h"
#include "program/split_layers.h"

namespace plait::backend {
namespace {
using program::LayerSplit;
using program::Program;

int crossing_floats(const Program& front) {
  int floats = 0;
  for (const program::Output& output : front.outputs) floats += front[output.value].width;
  return floats;
}

// A half may have no layer that uses pages, or none that uses states.
Capacity capacity_of(const Program& half, Capacity whole) {
  if (!half.cache.has_heads()) whole.pages = 0;
  if (!half.cache.is_recurrent()) whole.states = 0;
  return whole;
}

class HalfExecutor {
 public:
  template <class Binder>
  HalfExecutor(Binder& backend, const Program& half, std::shared_ptr<const Weights> weights,
               const Capacity& whole)
      : capacity_(capacity_of(half, whole)),
        executor_(backend.bind(half, std::move(weights), capacity_)) {}

  void submit(const Batch& whole, std::span<const float> input) {
    batch_ = whole;
    batch_.input = input;
    if (capacity_.pages == 0) batch_.copies.clear();
    if (capacity_.states == 0) batch_.state_copies.clear();
    executor_->submit(batch_);
  }
  Executor& executor() const { return *executor_; }

 private:
  Capacity capacity_;
  Batch batch_;
  std::unique_ptr<Executor> executor_;
};

class SplitExecutor final : public GpuLedExecutor {
 public:
  SplitExecutor(Backend& cpu, const ExpertOffload& gpu, const LayerSplit& halves,
                const SplitWeights& weights, const Capacity& capacity)
      : crossing_(halves.front.outputs),
        width_(crossing_floats(halves.front)),
        input_(width_ * capacity.step_tokens),
        front_(cpu, halves.front, weights.on_cpu, capacity),
        back_(gpu, halves.back, weights.on_gpu, capacity) {}

  void submit(const Batch& batch) override {
    front_.submit(batch, batch.input);
    front_.executor().wait();
    float* column = input_.data();
    for (const program::Output& output : crossing_) {
      const Rows rows = front_.executor().read(output.name);
      for (int row = 0; row < std::ssize(batch.tokens); ++row) {
        std::ranges::copy(rows[row], column + row * width_);
      }
      column += rows.width;
    }
    back_.submit(batch, std::span(input_).first(width_ * batch.tokens.size()));
  }

  std::int64_t saved_bytes(PageKind kind) const override {
    return front_.executor().saved_bytes(kind) + back_.executor().saved_bytes(kind);
  }
  void save(PageKind kind, std::span<const SavedPage> pages) override {
    front_.executor().save(kind, pages);
    back_.executor().save(kind, back_parts(kind, pages));
  }
  void restore(PageKind kind, std::span<const SavedPage> pages) override {
    front_.executor().restore(kind, pages);
    back_.executor().restore(kind, back_parts(kind, pages));
  }

 private:
  Executor& on_gpu() override { return back_.executor(); }

  std::vector<SavedPage> back_parts(PageKind kind, std::span<const SavedPage> pages) const {
    std::vector<SavedPage> parts(pages.begin(), pages.end());
    for (SavedPage& part : parts) part.bytes += front_.executor().saved_bytes(kind);
    return parts;
  }

  std::vector<program::Output> crossing_;
  size_t width_;
  std::vector<float> input_;
  HalfExecutor front_;
  HalfExecutor back_;
};

class SplitBackend final : public Backend {
 public:
  SplitBackend(std::unique_ptr<Backend> cpu, std::unique_ptr<Backend> gpu)
      : cpu_(std::move(cpu)), gpu_(std::move(gpu)), gpu_layers_(*cpu_, *gpu_) {}

  std::string description() const override { return gpu_->description(); }

  Roofline measure_roofline(std::int64_t spare_bytes) override {
    return gpu_->measure_roofline(spare_bytes);
  }

  Footprint footprint(const Program& program, const Capacity& capacity) const override {
    const std::vector<Footprint> both = footprints(program, capacity);
    return {both[0].weights_bytes + both[1].weights_bytes,
            both[0].buffers_bytes + both[1].buffers_bytes, both[0].page_bytes + both[1].page_bytes,
            both[0].state_bytes + both[1].state_bytes};
  }

  std::vector<Footprint> footprints(const Program& program,
                                    const Capacity& capacity) const override {
    if (is_all_on_cpu(program, capacity.placement)) return {cpu_->footprint(program, capacity), {}};
    std::array<Footprint, 2> both{};
    auto& [on_cpu, on_gpu] = both;
    if (capacity.placement.cpu_layers == 0) {
      both = gpu_layers_.footprints(program, capacity);
    } else {
      const LayerSplit halves = program::split_layers(program, capacity.placement.cpu_layers);
      both = gpu_layers_.footprints(halves.back, capacity_of(halves.back, capacity));
      const Footprint experts =
          std::exchange(on_cpu, cpu_->footprint(halves.front, capacity_of(halves.front, capacity)));
      on_cpu.weights_bytes += experts.weights_bytes;
      on_cpu.buffers_bytes += experts.buffers_bytes + std::int64_t{sizeof(float)} *
                                                          crossing_floats(halves.front) *
                                                          capacity.step_tokens;
    }
    on_cpu.buffers_bytes += std::exchange(on_gpu.staging_bytes, 0);
    return {on_cpu, on_gpu};
  }

  std::shared_ptr<const Weights> load(const Program& program, const program::WeightSource& source,
                                      const LoadOptions& options) override {
    if (options.placement.cpu_layers == 0) return gpu_layers_.load(program, source, options);
    if (is_all_on_cpu(program, options.placement)) return cpu_->load(program, source, options);
    const LayerSplit halves = program::split_layers(program, options.placement.cpu_layers);
    return load_both(
        halves.back,
        [&](auto progress) {
          return gpu_layers_.load(halves.back, program::BackSource(source),
                                  {progress, options.placement});
        },
        halves.front, [&](auto progress) { return cpu_->load(halves.front, source, {progress}); },
        options.progress);
  }

  std::unique_ptr<Executor> bind(const Program& program, std::shared_ptr<const Weights> weights,
                                 const Capacity& capacity) override {
    if (capacity.placement.cpu_layers == 0) {
      return gpu_layers_.bind(program, std::move(weights), capacity);
    }
    if (is_all_on_cpu(program, capacity.placement)) {
      return cpu_->bind(program, std::move(weights), capacity);
    }
    const auto* both = dynamic_cast<const SplitWeights*>(weights.get());
    PLAIT_CHECK(both != nullptr);
    return std::make_unique<SplitExecutor>(
        *cpu_, gpu_layers_, program::split_layers(program, capacity.placement.cpu_layers), *both,
        capacity);
  }

 private:
  static bool is_all_on_cpu(const Program& program, const Placement& placement) {
    return placement.cpu_layers > 0 && placement.cpu_layers >= program::count_layers(program);
  }

  std::unique_ptr<Backend> cpu_;
  std::unique_ptr<Backend> gpu_;
  ExpertOffload gpu_layers_;
};

}  // namespace

std::unique_ptr<Backend> make_split_backend(std::unique_ptr<Backend> cpu,
                                            std::unique_ptr<Backend> gpu) {
  return std::make_unique<SplitBackend>(std::move(cpu), std::move(gpu));
}

}  // namespace plait::backend
