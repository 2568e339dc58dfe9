// A model's own multi-token prediction head, as a drafter that borrows the model's tables.
#pragma once
#include <optional>

#include "engine/load/model_set.h"

namespace plait::engine {

// Gives nothing if the model has none that can run. Downloads no weights.
std::optional<ModelSpec> read_mtp_head(const ModelSpec& generator);

// Makes it the drafter, and has the generator output the hidden states that it reads.
void add_mtp_head(ModelSet& models, ModelSpec head);
void add_mtp_head(ModelSet& models);  // Throws an Error if there is none.

// Puts the head on the device that has the generator's last layer.
void place_mtp_head(ModelSpec& head, const ModelSpec& generator);

}  // namespace plait::engine
