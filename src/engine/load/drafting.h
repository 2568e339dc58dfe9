// From the speculation options to the models that they need and the drafter that they name.
#pragma once
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "engine/load/model_spec.h"
#include "engine/load/text_processor.h"
#include "engine/plan/planner.h"
#include "speculation/drafter.h"

namespace plait::engine {

enum class Purpose { plan, run };

// The served model, then the drafter's and --embedding-model, if any. A plan downloads no weights.
std::vector<ModelSpec> read_models(const EngineConfig& config, Purpose purpose);

// What a head keeps beside each of the served model's pages. 0 for any other model.
std::int64_t feature_bytes(const ModelSpec& model, const backend::Capacity& served);

// What drafting adds to the plan's allowance, besides its model.
std::int64_t drafting_bytes(const EngineConfig& config, std::span<const ModelSpec> models,
                            const MemoryPlan& memory);

// Throws an Error if the drafter's model cannot work with the served one. Needs no weights.
void check_drafter_matches(std::span<const ModelSpec> models, const TextProcessor& processor);

// Loads its weights. Null if nothing drafts.
std::unique_ptr<speculation::Drafter> make_drafter(
    const EngineConfig& config, std::span<const ModelSpec> models, const Plan& plan,
    const TextProcessor& processor, backend::Backend& backend,
    const std::shared_ptr<const backend::Weights>& target_weights);

}  // namespace plait::engine
