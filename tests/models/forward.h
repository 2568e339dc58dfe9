// Runs one sequence through a model, with no engine in between.
#pragma once
#include <span>
#include <string_view>
#include <vector>

#include "backend/backend.h"
#include "formats/model_files.h"
#include "models/model.h"

namespace plait::test {

using FloatRows = std::vector<std::vector<float>>;

// The named output at each of `positions`, which ascend. Weights and cache are f32.
FloatRows forward(backend::Backend& backend, const models::Model& model,
                  const formats::ModelFiles& weights, std::span<const TokenId> tokens,
                  std::span<const int> positions, std::string_view output = program::kLogits);

}  // namespace plait::test
