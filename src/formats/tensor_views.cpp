#include "formats/tensor_views.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "formats/raw_tensor.h"

namespace plait::formats {
namespace {

class ChangedView final : public StoredTensor {
 public:
  ChangedView(TensorPointer stored, std::vector<std::int64_t> shape,
              std::function<float(float)> change)
      : stored_(std::move(stored)), shape_(std::move(shape)), change_(std::move(change)) {}

  const std::vector<std::int64_t>& shape() const override { return shape_; }
  void check_readable() const override { stored_->check_readable(); }
  bool is_output_major() const override { return stored_->is_output_major(); }
  std::vector<std::int64_t> read_integers() const override { return stored_->read_integers(); }

  void read(std::int64_t first_element, std::span<float> out) const override {
    const std::int64_t width = stored_->shape().size() > 1 ? stored_->shape().back() : 1;
    const std::int64_t skipped = first_element % width;
    if ((skipped == 0 && std::ssize(out) % width == 0) || !raw_type(*stored_).empty()) {
      stored_->read(first_element, out);
    } else {  // Quantized tensors and views of rows read only whole rows.
      std::vector<float> rows((skipped + std::ssize(out) + width - 1) / width * width);
      stored_->read(first_element - skipped, rows);
      std::copy_n(rows.begin() + skipped, out.size(), out.begin());
    }
    if (change_) std::ranges::transform(out, out.begin(), change_);
  }

  std::optional<program::WeightFormat> own_format() const override {
    const bool has_same_rows = !change_ && shape_.back() == stored_->shape().back();
    return has_same_rows ? stored_->own_format() : std::nullopt;
  }
  void read_panel(std::int64_t first_row, int rows, std::span<std::byte> panel) const override {
    stored_->read_panel(first_row, rows, panel);
  }

 private:
  TensorPointer stored_;
  std::vector<std::int64_t> shape_;
  std::function<float(float)> change_;
};

// A vector whose elements are worked out from `sources` as it is read.
class ComputedVector final : public StoredTensor {
 public:
  using Reader = std::function<void(std::int64_t first, std::span<float> out)>;

  ComputedVector(std::vector<TensorPointer> sources, std::int64_t size, Reader reader)
      : sources_(std::move(sources)), shape_{size}, reader_(std::move(reader)) {}

  const std::vector<std::int64_t>& shape() const override { return shape_; }
  void check_readable() const override {
    for (const TensorPointer& source : sources_) source->check_readable();
  }
  std::vector<std::int64_t> read_integers() const override { fail("Weights are not integers."); }
  void read(std::int64_t first_element, std::span<float> out) const override {
    reader_(first_element, out);
  }

 private:
  std::vector<TensorPointer> sources_;
  std::vector<std::int64_t> shape_;
  Reader reader_;
};

std::int64_t size_of(const TensorPointer& tensor) {
  return element_count(tensor->shape()).value_or(0);
}

}  // namespace

TensorPointer view_joined(std::vector<TensorPointer> parts) {
  std::int64_t size = 0;
  for (const TensorPointer& part : parts) size += size_of(part);
  auto reader = [parts](std::int64_t first, std::span<float> out) {
    for (const TensorPointer& part : parts) {
      const auto count = std::clamp<std::int64_t>(size_of(part) - first, 0, std::ssize(out));
      if (count > 0) part->read(first, out.first(count));
      first = std::max<std::int64_t>(first - size_of(part), 0);
      out = out.subspan(count);
    }
  };
  return std::make_shared<ComputedVector>(std::move(parts), size, std::move(reader));
}

TensorPointer view_inverse_norms(TensorPointer matrix) {
  const std::int64_t rows = matrix->shape().size() == 2 ? matrix->shape()[0] : 0;
  auto reader = [matrix](std::int64_t first, std::span<float> out) {
    constexpr double kMinLength = 1e-12;  // This is torch's.
    std::vector<float> row(matrix->shape()[1]);
    for (float& inverse : out) {
      matrix->read(first++ * std::ssize(row), row);
      double squares = 0;
      for (const double each : row) squares += each * each;
      inverse = static_cast<float>(1 / std::max(std::sqrt(squares), kMinLength));
    }
  };
  return std::make_shared<ComputedVector>(std::vector{std::move(matrix)}, rows, std::move(reader));
}

TensorPointer view_as(TensorPointer stored, std::vector<std::int64_t> shape) {
  PLAIT_CHECK(element_count(shape) == element_count(stored->shape()));
  return std::make_shared<ChangedView>(std::move(stored), std::move(shape), nullptr);
}

TensorPointer view_values(TensorPointer stored, std::function<float(float)> change) {
  std::vector<std::int64_t> shape = stored->shape();
  return std::make_shared<ChangedView>(std::move(stored), std::move(shape), std::move(change));
}

}  // namespace plait::formats
