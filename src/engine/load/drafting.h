// Turns the speculation options into a drafter: reads its model, sizes it and loads it.
#pragma once
#include <cstdint>
#include <memory>

#include "engine/load/model_set.h"
#include "engine/load/text_processor.h"
#include "engine/plan/planner.h"
#include "speculation/drafter.h"

namespace plait::engine {

// Reads the model of --additional-models. If that is a draft head, `generator` is recorded again,
// so that it also outputs the hidden states that the draft head reads.
ModelSpec read_drafter(const EngineConfig& config, Purpose purpose, ModelSpec& generator);

// The hidden states that a draft head stores beside the generator's KV pages. It is 0 for any other
// model.
std::int64_t feature_bytes(const ModelSpec& model, const backend::Capacity& generator);

// The host memory that drafting with a model takes, apart from that model's own footprint.
std::int64_t drafting_bytes(const ModelSpec& drafter, const ModelSpec& generator, const Plan& plan);

// The host memory that verifying any drafter's trees takes.
std::int64_t verifying_bytes(const ModelSpec& generator, const Plan& plan);

// Throws an Error if the drafter cannot work with the generator. Needs no weights.
void check_drafter_matches(const ModelSet& models, const TextProcessor& processor);

// Loads the weights of the model that drafts. Returns null if there is none, or if it is an MTP
// head that nobody asked for and that cannot be loaded.
std::unique_ptr<speculation::Drafter> make_drafter(
    const EngineConfig& config, const ModelSet& models, const Plan& plan,
    const TextProcessor& processor, Device& device,
    const std::shared_ptr<const backend::Weights>& target_weights);

}  // namespace plait::engine
