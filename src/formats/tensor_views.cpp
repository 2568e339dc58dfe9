#include "formats/tensor_views.h"

#include <algorithm>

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

}  // namespace

TensorPointer view_as(TensorPointer stored, std::vector<std::int64_t> shape) {
  PLAIT_CHECK(element_count(shape) == element_count(stored->shape()));
  return std::make_shared<ChangedView>(std::move(stored), std::move(shape), nullptr);
}

TensorPointer view_values(TensorPointer stored, std::function<float(float)> change) {
  std::vector<std::int64_t> shape = stored->shape();
  return std::make_shared<ChangedView>(std::move(stored), std::move(shape), std::move(change));
}

}  // namespace plait::formats
