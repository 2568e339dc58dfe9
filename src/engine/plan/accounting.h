// Adds up the memory that a choice of sizes takes in each place. The planner makes the choices.
#pragma once
#include <optional>
#include <span>
#include <vector>

#include "engine/plan/planner.h"
#include "engine/plan/size_options.h"

namespace plait::engine {

// Models that run on the same tokens, and so are planned with the same sizes.
struct ModelGroup {
  ModelSpec& main;  // The generator or an embedder.
  SizeOptions sizes;
  ModelSpec* drafter = nullptr;
  ModelSpec* baseline = nullptr;
  bool is_served = true;  // It is false for the model of --embedding-model.

  std::vector<ModelSpec*> members() const;  // `main` comes first.
};

class MemoryAccounting {
 public:
  // `beside` is a second embedder's plan, or empty, and every total includes it. Totals follow the
  // models' placements as they stand at each call. The group must outlive this.
  MemoryAccounting(const ModelGroup& group, const Device& device, const Budget& budget,
                   Plan beside);

  // `step_tokens` applies unless an option sets the prefill chunk. The plan may not fit.
  Plan plan(int step_tokens, int pool_tokens) const;

  std::span<const Place> places() const { return places_; }
  int layers() const { return layers_; }  // Counts the main model's.
  // These two are what the options ask for. A small KV cache may allow less.
  int context() const { return context_; }
  int sequences() const { return sequences_; }

 private:
  bool has_states() const;
  int sequences_for(int pool_tokens) const;
  std::vector<MemoryPlan::Place> empty_places() const;
  void add_model(const ModelSpec& model, Plan& plan) const;
  void add_tower(Plan& plan) const;
  void add_embedding_model(Plan& plan) const;
  std::int64_t code_bytes(size_t place) const;
  std::int64_t runtime_bytes(const Plan& plan, size_t place) const;
  std::int64_t serving_bytes(const Plan& plan) const;

  const ModelGroup& group_;
  const SizeOptions& sizes_;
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

// The part of every plan's runtime allowance that a process needs once, for any number of models.
std::int64_t process_bytes(const Place& place, int threads);

// All that counts against a place's budget. For main memory, that includes an integrated GPU's use.
MemoryPlan::Place charged_to(const MemoryPlan& memory, size_t place);

std::optional<size_t> first_over_budget(const MemoryPlan& memory);

}  // namespace plait::engine
