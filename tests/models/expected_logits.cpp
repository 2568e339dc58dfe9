#include "expected_logits.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "base/file.h"

namespace plait::test {
namespace {

struct Expected {
  explicit Expected(const std::filesystem::path& path) : file(path) {
    const auto sizes = next<std::int32_t>(3);
    for (const int token : next<std::uint16_t>(sizes[0])) tokens.push_back(token);
    for (const int position : next<std::uint16_t>(sizes[1])) positions.push_back(position);
    while (rows.size() < positions.size()) rows.push_back(next<float>(sizes[2]));
  }

  template <class T>
  std::vector<T> next(int count) {
    std::vector<T> values(count);
    file.read_at(offset, std::as_writable_bytes(std::span(values)));
    offset += count * std::int64_t{sizeof(T)};
    return values;
  }

  InputFile file;
  std::int64_t offset = 0;
  std::vector<TokenId> tokens;
  std::vector<int> positions;
  FloatRows rows;
};

}  // namespace

void expect_logits(backend::Backend& backend, const models::Model& model,
                   const formats::ModelFiles& weights, const std::filesystem::path& file,
                   size_t max_tokens) {
  expect_logits(backend, model, formats::open_checkpoint(weights), file, 1e-4F, max_tokens);
}

void expect_logits(backend::Backend& backend, const models::Model& model,
                   const formats::Checkpoint& weights, const std::filesystem::path& file,
                   float tolerance, size_t max_tokens) {
  const Expected expected(file);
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
