// Runs one sequence through a model, with no engine in between.
#pragma once
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "backend/backend.h"
#include "base/thread_pool.h"
#include "formats/checkpoint.h"
#include "models/model.h"

namespace plait::test {

// Returns PLAIT_TEST_DEVICE, such as "vulkan:0", or else "cpu".
std::string test_device();
std::unique_ptr<backend::Backend> make_test_backend(ThreadPool& pool);

using FloatRows = std::vector<std::vector<float>>;

// Returns the named output at each of `positions`, which ascend. Weights and cache are f32.
FloatRows forward(backend::Backend& backend, const models::Model& model,
                  const formats::ModelFiles& weights, std::span<const TokenId> tokens,
                  std::span<const int> positions, std::string_view output = program::kLogits);

// This takes tensors that are open already. The weights take the formats that `model` gives them.
// Only the first `max_tokens` tokens run, but all of them count for the choice of LongRoPE's
// factors.
FloatRows forward(backend::Backend& backend, const models::Model& model,
                  const formats::Checkpoint& weights, std::span<const TokenId> tokens,
                  std::span<const int> positions, std::string_view output = program::kLogits,
                  size_t max_tokens = SIZE_MAX);

}  // namespace plait::test
