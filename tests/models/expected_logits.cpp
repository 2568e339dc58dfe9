#include "expected_logits.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "base/file.h"

namespace plait::test {

ExpectedLogits::ExpectedLogits(const std::filesystem::path& path) {
  const InputFile file(path);
  std::int64_t offset = 0;
  const auto next = [&]<class T>(std::vector<T> values) {
    file.read_at(offset, std::as_writable_bytes(std::span(values)));
    offset += std::ssize(values) * std::int64_t{sizeof(T)};
    return values;
  };
  const auto sizes = next(std::vector<std::int32_t>(3));
  for (const int token : next(std::vector<std::uint16_t>(sizes[0]))) tokens.push_back(token);
  for (const int at : next(std::vector<std::uint16_t>(sizes[1]))) positions.push_back(at);
  while (rows.size() < positions.size()) rows.push_back(next(std::vector<float>(sizes[2])));
}

void expect_logits(backend::Backend& backend, const models::Model& model,
                   const formats::ModelFiles& weights, const std::filesystem::path& file,
                   size_t max_tokens) {
  expect_logits(backend, model, formats::open_checkpoint(weights), file, 1e-4F, max_tokens);
}

void expect_logits(backend::Backend& backend, const models::Model& model,
                   const formats::Checkpoint& weights, const std::filesystem::path& file,
                   float tolerance, size_t max_tokens) {
  const ExpectedLogits expected(file);
  const FloatRows rows = forward(backend, model, weights, expected.tokens, expected.positions,
                                 program::kLogits, max_tokens);
  ASSERT_EQ(rows.size(), std::ranges::count_if(expected.positions, [&](size_t position) {
              return position < max_tokens;
            }));
  for (size_t row = 0; row < rows.size(); ++row) {
    const float error = tolerance * std::ranges::max(expected.rows[row]);
    ASSERT_THAT(rows[row], testing::Pointwise(testing::FloatNear(error), expected.rows[row]))
        << "at position " << expected.positions[row];
  }
}

}  // namespace plait::test
