#include "formats/mxfp4.h"

#include "base/error.h"
#include "formats/gguf/types.h"
#include "program/format_choice.h"

namespace plait::formats {
namespace {

using program::kBlockColumns;
using Bytes = std::vector<std::uint8_t>;

const gguf::TensorType& gguf_type() { return *gguf::find_type(gguf::kMxfp4Id); }

class Mxfp4Tensor final : public StoredTensor {
 public:
  Mxfp4Tensor(std::shared_ptr<const StoredTensor> blocks,
              std::shared_ptr<const StoredTensor> scales, RowSelection rows)
      : blocks_(std::move(blocks)),
        scales_(std::move(scales)),
        rows_(rows),
        row_blocks_(scales_->shape().back()),
        shape_{rows.count, row_blocks_ * kBlockColumns} {}

  const std::vector<std::int64_t>& shape() const override { return shape_; }
  bool is_output_major() const override { return true; }
  std::optional<program::WeightFormat> own_format() const override {
    return gguf_type().format(shape_[1]);
  }

  void check_readable() const override {
    blocks_->read_raw("U8", 0, {});
    scales_->read_raw("U8", 0, {});
  }

  std::vector<std::int64_t> read_integers() const override {
    fail("An MXFP4 tensor cannot be read as integers.");
  }

  void read(std::int64_t first_element, std::span<float> out) const override {
    const std::int64_t columns = shape_[1];
    PLAIT_CHECK(first_element % columns == 0 && std::ssize(out) % columns == 0);
    gguf::to_floats(gguf_type(), as_in_gguf(first_element / columns, std::ssize(out) / columns),
                    out);
  }

  void read_panel(std::int64_t first_row, int rows, std::span<std::byte> panel) const override {
    const Bytes units = as_in_gguf(first_row, rows);
    const size_t row_bytes = units.size() / rows;
    for (int row = 0; row < rows; ++row) {
      gguf::to_panel_row(gguf_type(), std::span(units).subspan(row * row_bytes, row_bytes),
                         panel.data(), row);
    }
  }

 private:
  // With the rows that lie between them, so that one read will do.
  Bytes read_rows(const StoredTensor& from, std::int64_t row_bytes, std::int64_t first,
                  std::int64_t count) const {
    Bytes bytes(((count - 1) * rows_.step + 1) * row_bytes);
    from.read_raw("U8", (rows_.first + first * rows_.step) * row_bytes,
                  std::as_writable_bytes(std::span(bytes)));
    return bytes;
  }

  // Here a byte holds two neighbours. GGUF has the scale, then bytes that hold weights 16 apart.
  Bytes as_in_gguf(std::int64_t first_row, std::int64_t rows) const {
    const Bytes codes = read_rows(*blocks_, row_blocks_ * kMxfp4BlockBytes, first_row, rows);
    const Bytes scales = read_rows(*scales_, row_blocks_, first_row, rows);
    Bytes units(gguf_type().bytes(rows * shape_[1]));
    std::uint8_t* out = units.data();
    for (std::int64_t index = 0; index < rows * row_blocks_; ++index) {
      const std::int64_t block = index + index / row_blocks_ * (rows_.step - 1) * row_blocks_;
      const std::uint8_t* early = &codes[block * kMxfp4BlockBytes];
      const std::uint8_t* late = early + kMxfp4BlockBytes / 2;
      *out++ = scales[block];
      for (int at = 0; at < kMxfp4BlockBytes / 2; ++at) {
        *out++ = (early[at] & 0x0F) | (late[at] << 4);
        *out++ = (early[at] >> 4) | (late[at] & 0xF0);
      }
    }
    return units;
  }

  std::shared_ptr<const StoredTensor> blocks_;
  std::shared_ptr<const StoredTensor> scales_;
  RowSelection rows_;
  std::int64_t row_blocks_;
  std::vector<std::int64_t> shape_;
};

}  // namespace

std::shared_ptr<const StoredTensor> make_mxfp4_tensor(std::shared_ptr<const StoredTensor> blocks,
                                                      std::shared_ptr<const StoredTensor> scales,
                                                      RowSelection rows) {
  return std::make_shared<Mxfp4Tensor>(std::move(blocks), std::move(scales), rows);
}

bool has_mxfp4_experts(const Config& config) {
  const auto quantization = config.section("quantization_config");
  return quantization && quantization->text("quant_method", "") == "mxfp4" &&
         config.text("model_type", "") == "gpt_oss";
}

void keep_experts_as_mxfp4(program::Program& program) {
  program::choose_formats(program, program::Quantization::q8);
  for (program::Weight& weight : program.weights) {
    if (weight.role == program::Weight::Role::projection &&
        weight.tensor.name.find(".experts.") != std::string::npos) {
      weight.format = gguf_type().format(weight.columns);
    }
  }
}

}  // namespace plait::formats
