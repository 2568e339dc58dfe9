#include "backend/split/split_backend.h"

#include <algorithm>
#include <utility>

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

std::int64_t total_weight_bytes(const Program& program) {
  std::int64_t bytes = 0;
  for (const program::Weight& weight : program.weights) bytes += weight.bytes();
  return bytes;
}

// A half may have no layer that uses pages, or none that uses states.
Capacity capacity_of(const Program& half, Capacity whole) {
  if (half.cache.layers_per_page == 0) whole.pages = 0;
  if (!half.cache.is_recurrent()) whole.states = 0;
  return whole;
}

struct SplitWeights final : Weights {
  std::shared_ptr<const Weights> front;
  std::shared_ptr<const Weights> back;
};

class HalfExecutor {
 public:
  HalfExecutor(Backend& backend, const Program& half, std::shared_ptr<const Weights> weights,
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

class SplitExecutor final : public Executor {
 public:
  SplitExecutor(Backend& cpu, Backend& gpu, const LayerSplit& halves, const SplitWeights& weights,
                const Capacity& capacity)
      : crossing_(halves.front.outputs),
        width_(crossing_floats(halves.front)),
        input_(width_ * capacity.step_tokens),
        front_(cpu, halves.front, weights.front, capacity),
        back_(gpu, halves.back, weights.back, capacity) {}

  void submit(const Batch& batch) override {
    front_.submit(batch, {});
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
  void wait() override { back_.executor().wait(); }
  void pick(std::span<const int> rows) override { back_.executor().pick(rows); }
  Rows read(std::string_view output) override { return back_.executor().read(output); }
  std::span<const TopK> top_k(std::string_view output,
                              std::span<const TopKRequest> requests) override {
    return back_.executor().top_k(output, requests);
  }

 private:
  std::vector<program::Output> crossing_;
  size_t width_;
  std::vector<float> input_;
  HalfExecutor front_;
  HalfExecutor back_;
};

class SplitBackend final : public Backend {
 public:
  SplitBackend(std::unique_ptr<Backend> cpu, std::unique_ptr<Backend> gpu)
      : cpu_(std::move(cpu)), gpu_(std::move(gpu)) {}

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
    Footprint on_cpu{};
    Footprint on_gpu{};
    if (const Backend* only = only_side(program, capacity.placement)) {
      (only == cpu_.get() ? on_cpu : on_gpu) = only->footprint(program, capacity);
    } else {
      const LayerSplit halves = program::split_layers(program, capacity.placement.cpu_layers);
      on_cpu = cpu_->footprint(halves.front, capacity_of(halves.front, capacity));
      on_gpu = gpu_->footprint(halves.back, capacity_of(halves.back, capacity));
      on_cpu.buffers_bytes +=
          std::int64_t{sizeof(float)} * crossing_floats(halves.front) * capacity.step_tokens;
    }
    on_cpu.buffers_bytes += std::exchange(on_gpu.staging_bytes, 0);
    return {on_cpu, on_gpu};
  }

  std::shared_ptr<const Weights> load(const Program& program, const program::WeightSource& source,
                                      const LoadOptions& options) override {
    if (Backend* only = only_side(program, options.placement))
      return only->load(program, source, options);
    const Progress& progress = options.progress;
    const LayerSplit halves = program::split_layers(program, options.placement.cpu_layers);
    const std::int64_t back_bytes = total_weight_bytes(halves.back);
    const std::int64_t all_bytes = back_bytes + total_weight_bytes(halves.front);
    const auto after = [&](std::int64_t earlier) -> Progress {
      if (!progress) return {};
      return [&, earlier](std::int64_t loaded, std::int64_t /*total*/) {
        progress(std::min(earlier + loaded, all_bytes), all_bytes);
      };
    };
    // The GPU goes first: it is the likelier to refuse.
    auto weights = std::make_shared<SplitWeights>();
    weights->back = gpu_->load(halves.back, program::BackSource(source), {after(0)});
    weights->front = cpu_->load(halves.front, source, {after(back_bytes)});
    return weights;
  }

  std::unique_ptr<Executor> bind(const Program& program, std::shared_ptr<const Weights> weights,
                                 const Capacity& capacity) override {
    if (Backend* only = only_side(program, capacity.placement)) {
      return only->bind(program, std::move(weights), capacity);
    }
    const auto* both = dynamic_cast<const SplitWeights*>(weights.get());
    PLAIT_CHECK(both != nullptr);
    return std::make_unique<SplitExecutor>(
        *cpu_, *gpu_, program::split_layers(program, capacity.placement.cpu_layers), *both,
        capacity);
  }

 private:
  // Returns null if the program is split between the two.
  Backend* only_side(const Program& program, const Placement& placement) const {
    if (placement.cpu_layers == 0) return gpu_.get();
    return placement.cpu_layers >= program::count_layers(program) ? cpu_.get() : nullptr;
  }

  std::unique_ptr<Backend> cpu_;
  std::unique_ptr<Backend> gpu_;
};

}  // namespace

std::unique_ptr<Backend> make_split_backend(std::unique_ptr<Backend> cpu,
                                            std::unique_ptr<Backend> gpu) {
  return std::make_unique<SplitBackend>(std::move(cpu), std::move(gpu));
}

}  // namespace plait::backend
