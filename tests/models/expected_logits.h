// Compares a model's logits with those that transformers gave.
#pragma once
#include <cstdint>
#include <filesystem>

#include "forward.h"

namespace plait::test {

inline constexpr size_t kFewTokens = 500;  // A software driver's small buffers hold this many.

struct ExpectedLogits {
  explicit ExpectedLogits(const std::filesystem::path& path);

  std::vector<TokenId> tokens;
  std::vector<int> positions;
  FloatRows rows;  // Each position has one.
};

// scripts/fixtures/models.py describes `file`. Positions from `max_tokens` on are left out.
void expect_logits(backend::Backend& backend, const models::Model& model,
                   const formats::ModelFiles& weights, const std::filesystem::path& file,
                   size_t max_tokens = SIZE_MAX);

// `tolerance` is a fraction of each row's largest logit.
void expect_logits(backend::Backend& backend, const models::Model& model,
                   const formats::Checkpoint& weights, const std::filesystem::path& file,
                   float tolerance = 1e-4F, size_t max_tokens = SIZE_MAX);

}  // namespace plait::test
