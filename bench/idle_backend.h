// A back end that computes nothing, so that a benchmark times all but the model.
#pragma once
#include <random>

#include "engine/core.h"

namespace plait {

// Gives the same few rows of logits whatever it is asked.
class IdleExecutor : public backend::Executor {
 public:
  IdleExecutor(int width, int rows) : width_(width), logits_(static_cast<size_t>(width) * rows) {
    std::mt19937 random(1);
    std::normal_distribution<float> normal(0, 2);
    for (float& logit : logits_) logit = normal(random);
  }
  void submit(const backend::Batch&) override {}
  void wait() override {}
  void pick(std::span<const int>) override {}
  backend::Rows read(std::string_view) override { return {logits_.data(), width_, width_}; }

 private:
  int width_;
  std::vector<float> logits_;
};

class IdleBackend : public backend::Backend {
 public:
  std::string description() const override { return "nothing"; }
  backend::Footprint footprint(const program::Program&, const backend::Capacity&) const override {
    return {};
  }
  std::shared_ptr<const backend::Weights> load(const program::Program&,
                                               const program::WeightSource&,
                                               const LoadOptions&) override {
    return nullptr;
  }
  std::unique_ptr<backend::Executor> bind(const program::Program& program,
                                          std::shared_ptr<const backend::Weights>,
                                          const backend::Capacity& capacity) override {
    return std::make_unique<IdleExecutor>(program[program.output(program::kLogits).value].width,
                                          capacity.picked_rows);
  }
};

inline Engine idle_engine(const EngineConfig& config) {
  return engine::Core::engine_on(config,
                                 [](ThreadPool&) { return std::make_unique<IdleBackend>(); });
}

}  // namespace plait
