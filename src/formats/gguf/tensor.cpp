#include "formats/gguf/tensor.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "formats/gguf/types.h"
#include "formats/json_file.h"
#include "formats/raw_tensor.h"

namespace plait::formats::gguf {
namespace {

const TensorType& checked_type(const Header& header, std::string_view name,
                               const TensorEntry& entry) {
  const TensorType* type = find_type(entry.type);
  if (!type) {
    fail("{}: tensor {} has type {}, which plait does not support. It supports {}.",
         header.view.name, text_excerpt(name), type_name(entry.type), supported_types());
  }
  const bool is_matrix = entry.shape.size() >= 2 && entry.shape.back() % type->unit_weights == 0;
  const bool is_vector = entry.shape.size() == 1 && type->is_float();
  if ((!is_matrix && !is_vector) || element_count(entry.shape) == 0) {
    fail("{}: tensor {} is neither a vector of floats nor a matrix with rows of whole {} blocks.",
         header.view.name, text_excerpt(name), type->name);
  }
  return *type;
}

class GgufTensor final : public StoredTensor {
 public:
  GgufTensor(FileView view, TensorEntry entry, const TensorType& type, std::int64_t head_rows)
      : view_(std::move(view)),
        entry_(std::move(entry)),
        type_(type),
        head_rows_(head_rows),
        row_bytes_(type.bytes(entry_.shape.size() > 1 ? entry_.shape.back() : 1)) {}

  const std::vector<std::int64_t>& shape() const override { return entry_.shape; }
  void check_readable() const override {}

  void read(std::int64_t first_element, std::span<float> out) const override {
    constexpr std::int64_t kStepWeights = 16384;
    PLAIT_CHECK(first_element % type_.unit_weights == 0);
    PLAIT_CHECK(std::ssize(out) % type_.unit_weights == 0);
    std::vector<std::uint8_t> stored;
    for (std::int64_t done = 0; done < std::ssize(out); done += kStepWeights) {
      const std::int64_t count = std::min<std::int64_t>(kStepWeights, std::ssize(out) - done);
      stored.resize(type_.bytes(count));
      read_bytes(type_.bytes(first_element + done), stored);
      to_floats(type_, stored, out.subspan(done, count));
    }
  }

  std::vector<std::int64_t> read_integers() const override {
    fail("{} holds {} weights where integers are needed.", view_.name, type_.name);
  }

  std::optional<program::WeightFormat> own_format() const override {
    return type_.format(entry_.shape.back());
  }

  void read_panel(std::int64_t first_row, int rows, std::span<std::byte> panel) const override {
    std::vector<std::uint8_t> stored(rows * row_bytes_);
    read_bytes(first_row * row_bytes_, stored);
    for (int row = 0; row < rows; ++row) {
      to_panel_row(type_, std::span(stored).subspan(row * row_bytes_, row_bytes_), panel.data(),
                   row);
    }
  }

 private:
  // Reads as if the rows were stored in order.
  void read_bytes(std::int64_t first, std::span<std::uint8_t> out) const {
    if (head_rows_ == 0) return view_.read_at(entry_.offset + first, std::as_writable_bytes(out));
    while (!out.empty()) {
      const std::int64_t stored_row = interleaved_row(first / row_bytes_, head_rows_);
      const std::int64_t in_row = first % row_bytes_;
      const auto count = std::min<std::int64_t>(row_bytes_ - in_row, std::ssize(out));
      view_.read_at(entry_.offset + stored_row * row_bytes_ + in_row,
                    std::as_writable_bytes(out.first(count)));
      first += count;
      out = out.subspan(count);
    }
  }

  FileView view_;
  TensorEntry entry_;
  const TensorType& type_;
  std::int64_t head_rows_;  // 0 if the rows are in order.
  std::int64_t row_bytes_;
};

}  // namespace

std::shared_ptr<const StoredTensor> make_tensor(const Header& header, const std::string& name,
                                                int interleaved_heads) {
  const TensorEntry& entry = header.tensors.at(name);
  const TensorType& type = checked_type(header, name, entry);
  const std::int64_t rows = entry.shape[0];
  if (interleaved_heads > 0 && rows % (2 * std::int64_t{interleaved_heads}) != 0) {
    fail("{}: the {} rows of tensor {} do not make {} heads of an even size.", header.view.name,
         rows, text_excerpt(name), interleaved_heads);
  }
  return std::make_shared<GgufTensor>(header.view, entry, type,
                                      interleaved_heads > 0 ? rows / interleaved_heads : 0);
}

void check_whole(const Header& header) {
  std::vector<std::pair<std::int64_t, std::int64_t>> extents;
  for (const auto& [name, entry] : header.tensors) {
    const std::int64_t weights = element_count(entry.shape).value_or(0);
    extents.emplace_back(entry.offset, checked_type(header, name, entry).bytes(weights));
  }
  std::ranges::sort(extents);
  std::int64_t end = 0;
  for (const auto& [offset, bytes] : extents) {
    if (offset < end) {
      fail("{} is damaged: two tensors share byte {}. Download it again.", header.view.name,
           offset);
    }
    end = offset + bytes;
  }
  if (end > header.view.size) {
    fail("{} is truncated: it has {} bytes, and its tensors need {}. Download it again.",
         header.view.name, format_count(header.view.size), format_count(end));
  }
}

}  // namespace plait::formats::gguf
