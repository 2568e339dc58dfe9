#include "formats/row_view.h"

#include <algorithm>

#include "base/error.h"
#include "program/panel.h"

namespace plait::formats {
namespace {

// Counts the rows from `first` on that are also consecutive in storage, up to `max`.
std::int64_t run_length(const RowMap& map, std::int64_t first, std::int64_t max) {
  const std::int64_t start = map(first);
  std::int64_t count = 1;
  while (count < max && map(first + count) == start + count) ++count;
  return count;
}

class RowView final : public StoredTensor {
 public:
  RowView(std::shared_ptr<const StoredTensor> stored, std::int64_t rows, RowMap map)
      : stored_(std::move(stored)), shape_(stored_->shape()), map_(std::move(map)) {
    PLAIT_CHECK(shape_.size() == 1 || shape_.size() == 2);
    shape_[0] = rows;
  }

  const std::vector<std::int64_t>& shape() const override { return shape_; }
  void check_readable() const override { stored_->check_readable(); }
  bool is_output_major() const override { return true; }
  std::vector<std::int64_t> read_integers() const override { fail("Weights are not integers."); }
  std::optional<program::WeightFormat> own_format() const override { return stored_->own_format(); }

  void read(std::int64_t first_element, std::span<float> out) const override {
    const std::int64_t width = shape_.size() == 2 ? shape_[1] : 1;
    PLAIT_CHECK(first_element % width == 0 && std::ssize(out) % width == 0);
    const std::int64_t first = first_element / width;
    const std::int64_t rows = std::ssize(out) / width;
    for (std::int64_t row = 0, count = 0; row < rows; row += count) {
      count = run_length(map_, first + row, rows - row);
      stored_->read(map_(first + row) * width, out.subspan(row * width, count * width));
    }
  }

  void read_panel(std::int64_t first_row, int rows, std::span<std::byte> panel) const override {
    read_mapped_panel(*stored_, map_, first_row, rows, panel);
  }

 private:
  std::shared_ptr<const StoredTensor> stored_;
  std::vector<std::int64_t> shape_;
  RowMap map_;
};

}  // namespace

std::shared_ptr<const StoredTensor> view_rows(std::shared_ptr<const StoredTensor> stored,
                                              std::int64_t rows, RowMap map) {
  return std::make_shared<RowView>(std::move(stored), rows, std::move(map));
}

void read_mapped_panel(const StoredTensor& stored, const RowMap& map, std::int64_t first_row,
                       int rows, std::span<std::byte> panel) {
  auto done = static_cast<int>(run_length(map, first_row, rows));
  stored.read_panel(map(first_row), done, panel);
  std::vector<std::byte> part;
  while (done < rows) {
    const auto count = static_cast<int>(run_length(map, first_row + done, rows - done));
    part.assign(panel.size(), {});
    stored.read_panel(map(first_row + done), count, part);
    program::copy_rows(stored.own_format().value(), part, count, panel, done);
    done += count;
  }
}

}  // namespace plait::formats
