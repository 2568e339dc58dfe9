#include "formats/scaled_tensor.h"

#include <algorithm>

#include "base/error.h"
#include "base/types.h"
#include "formats/raw_tensor.h"

namespace plait::formats {
namespace {

class ScaledTensor final : public StoredTensor {
 public:
  ScaledTensor(std::shared_ptr<const StoredTensor> weights,
               std::shared_ptr<const StoredTensor> scales, std::int64_t matrix_rows,
               ScaleBlock block)
      : weights_(std::move(weights)),
        scales_(std::move(scales)),
        matrix_rows_(matrix_rows),
        block_(block) {}

  const std::vector<std::int64_t>& shape() const override { return weights_->shape(); }
  std::vector<std::int64_t> read_integers() const override { fail("Weights are not integers."); }

  void check_readable() const override {
    weights_->check_readable();
    scales_->check_readable();
  }

  void read(std::int64_t first_element, std::span<float> out) const override {
    if (out.empty()) return;
    weights_->read(first_element, out);
    const std::int64_t columns = shape().back();
    const std::int64_t end = first_element + std::ssize(out);
    const std::int64_t across = ceil_div(columns, block_.columns);
    const std::int64_t top = scale_row(first_element / columns);
    std::vector<float> scales((scale_row((end - 1) / columns) - top + 1) * across);
    scales_->read(top * across, scales);

    for (std::int64_t at = first_element; at < end;) {
      const std::int64_t column = at % columns;
      const std::int64_t count =
          std::min({block_.columns - column % block_.columns, columns - column, end - at});
      const float scale =
          scales[(scale_row(at / columns) - top) * across + column / block_.columns];
      for (float& weight : out.subspan(at - first_element, count)) weight *= scale;
      at += count;
    }
  }

 private:
  std::int64_t scale_row(std::int64_t row) const {
    return row / matrix_rows_ * ceil_div(matrix_rows_, block_.rows) +
           row % matrix_rows_ / block_.rows;
  }

  std::shared_ptr<const StoredTensor> weights_;
  std::shared_ptr<const StoredTensor> scales_;
  std::int64_t matrix_rows_;
  ScaleBlock block_;
};

// Writers differ in where they put dimensions of one.
std::vector<std::int64_t> squeezed(std::vector<std::int64_t> shape) {
  std::erase(shape, 1);
  return shape;
}

}  // namespace

std::shared_ptr<const StoredTensor> apply_scales(std::string_view name,
                                                 std::shared_ptr<const StoredTensor> weights,
                                                 std::shared_ptr<const StoredTensor> scales,
                                                 std::span<const ScaleBlock> blocks,
                                                 std::int64_t matrices) {
  const std::int64_t count = element_count(weights->shape()).value_or(0);
  if (weights->shape().size() < 2 || count == 0 ||
      count / weights->shape().back() % matrices != 0) {
    fail("{} has scales, but not the shape of a matrix. Download it again.", name);
  }
  const std::int64_t columns = weights->shape().back();
  const std::int64_t rows = count / columns / matrices;
  const auto with = [&](std::int64_t matrix_rows, ScaleBlock block) {
    return std::make_shared<ScaledTensor>(weights, scales, matrix_rows, block);
  };
  const std::vector<std::int64_t> stored = squeezed(scales->shape());
  if (stored.empty()) return with(matrices * rows, {matrices * rows, columns});

  std::vector<ScaleBlock> candidates = {{rows, columns}};
  candidates.insert(candidates.end(), blocks.begin(), blocks.end());
  candidates.push_back({1, columns});
  // transformers gives the gate and the up projection of a stacked expert a scale each.
  if (matrices > 1 && rows % 2 == 0) candidates.push_back({rows / 2, columns});
  for (const ScaleBlock block : candidates) {
    const std::int64_t down = ceil_div(rows, block.rows);
    const std::int64_t across = ceil_div(columns, block.columns);
    if (stored == squeezed({matrices, down, across}) ||
        stored == squeezed({matrices * down, across})) {
      return with(rows, block);
    }
  }
  fail(
      "{} has {} scales, which do not fit {} rows of {} weights. Check that the config and the "
      "weights are from one model.",
      name, element_count(scales->shape()).value_or(0), matrices * rows, columns);
}

}  // namespace plait::formats
