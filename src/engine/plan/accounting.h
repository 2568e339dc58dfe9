// Adds up the memory that a choice of sizes takes in each place. The planner makes the choices.
#pragma once
#include <optional>
#include <span>
#include <vector>

#include "engine/plan/planner.h"

namespace plait::engine {

class PlanSums {
 public:
  // `beside` is an embedding model's plan, or empty. Every sum includes it. The other arguments are
  // make_plan()'s, and a sum follows the models' cpu_layers as they stand then.
  PlanSums(const EngineConfig& config, std::span<const ModelSpec> models, const Device& device,
           const Budget& budget, Plan beside);

  // `step_tokens` is what to use if no option says otherwise. The plan may not fit.
  Plan plan(int step_tokens, int pool_tokens) const;

  std::span<const Place> places() const { return places_; }
  int layers() const { return layers_; }  // Of the served model.
  // These two are what is asked for. A small pool may allow less.
  int context() const { return context_; }
  int sequences() const { return sequences_; }

 private:
  int sequences_for(int pool_tokens) const;
  std::vector<MemoryPlan::Place> empty_places() const;
  void add_model(size_t index, Plan& plan) const;
  void add_embedding_model(Plan& plan) const;
  std::int64_t code_bytes(size_t place) const;
  std::int64_t runtime_bytes(const Plan& plan, size_t place) const;
  std::int64_t serving_bytes(const Plan& plan) const;

  const EngineConfig& config_;
  std::span<const ModelSpec> models_;
  const Device& device_;
  std::vector<Place> places_;
  Plan beside_;
  int layers_;
  int context_;
  int sequences_;
};

// Whether layers may be divided between the CPU and a GPU, which only a lone process can do.
inline bool can_split(std::span<const Place> places) {
  return places.size() == 2 && places[1].is_gpu();
}

// What counts against a place's budget, with any GPU that shares it.
MemoryPlan::Place charged_to(const MemoryPlan& memory, size_t place);

// The first place that passes its budget.
std::optional<size_t> overdrawn(const MemoryPlan& memory);

}  // namespace plait::engine
