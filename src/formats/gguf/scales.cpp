#include "formats/gguf/scales.h"

#include "base/error.h"
#include "formats/gguf/tensor.h"
#include "formats/gguf/types.h"
#include "formats/json_file.h"
#include "formats/scaled_tensor.h"
#include "program/panel.h"
#include "program/quantize.h"

namespace plait::formats::gguf {
namespace {

const Header* part_with(Parts parts, const std::string& name) {
  for (const Header& part : parts) {
    if (part.tensors.contains(name)) return &part;
  }
  return nullptr;
}

std::string with_suffix(const std::string& name, const char* suffix) {
  return name.substr(0, name.rfind('.')) + suffix;
}

// A tensor that reads as `floats` does, and fills panels in its own way.
class PanelMaker : public StoredTensor {
 public:
  explicit PanelMaker(std::shared_ptr<const StoredTensor> floats) : floats_(std::move(floats)) {}

  const std::vector<std::int64_t>& shape() const override { return floats_->shape(); }
  void check_readable() const override {}
  std::vector<std::int64_t> read_integers() const override { return floats_->read_integers(); }
  void read(std::int64_t first_element, std::span<float> out) const override {
    floats_->read(first_element, out);
  }

 private:
  std::shared_ptr<const StoredTensor> floats_;
};

class RoundedToQ8 final : public PanelMaker {
 public:
  using PanelMaker::PanelMaker;

  std::optional<program::WeightFormat> own_format() const override { return program::kQ8; }

  void read_panel(std::int64_t first_row, int rows, std::span<std::byte> panel) const override {
    const std::int64_t columns = shape().back();
    std::vector<float> values(rows * columns);
    read(first_row * columns, values);
    program::quantize_panel(program::kQ8, values, static_cast<int>(columns), panel);
  }
};

// The scale goes into the one super-block of each row.
class ScaledNvfp4 final : public PanelMaker {
 public:
  ScaledNvfp4(std::shared_ptr<const StoredTensor> floats, std::shared_ptr<const StoredTensor> plain,
              std::shared_ptr<const StoredTensor> scales)
      : PanelMaker(std::move(floats)), plain_(std::move(plain)), scales_(std::move(scales)) {}

  std::optional<program::WeightFormat> own_format() const override { return plain_->own_format(); }

  void read_panel(std::int64_t first_row, int rows, std::span<std::byte> panel) const override {
    plain_->read_panel(first_row, rows, panel);
    std::vector<float> scales(scales_->shape()[0]);
    scales_->read(0, scales);
    const program::WeightFormat format = own_format().value();
    for (int row = 0; row < rows; ++row) {
      const float scale = scales[scales.size() == 1 ? 0 : (first_row + row) / shape()[1]];
      // The codebook's levels are twice the 4-bit floats.
      program::write_super_block_scale(format, panel.data(), row, 0, scale / 2);
    }
  }

 private:
  std::shared_ptr<const StoredTensor> plain_;
  std::shared_ptr<const StoredTensor> scales_;
};

}  // namespace

bool is_scale(Parts parts, const std::string& name) {
  return (name.ends_with(".scale") || name.ends_with(".input_scale")) &&
         part_with(parts, with_suffix(name, ".weight")) != nullptr;
}

std::shared_ptr<const StoredTensor> make_scaled_tensor(Parts parts, const Header& part,
                                                       const std::string& name,
                                                       int interleaved_heads) {
  auto plain = make_tensor(part, name, interleaved_heads);
  if (!name.ends_with(".weight")) return plain;
  const std::uint32_t type = part.tensors.at(name).type;
  const std::string scale = with_suffix(name, ".scale");
  const Header* scale_part = part_with(parts, scale);
  if (!scale_part) return type == kFp8Id ? std::make_shared<RoundedToQ8>(plain) : plain;

  const auto scales = make_tensor(*scale_part, scale);
  const std::int64_t matrices = plain->shape().size() == 3 ? plain->shape()[0] : 1;
  const std::string label = fmt::format("{}: tensor {}", part.view.name, text_excerpt(name));
  if (scales->shape() != std::vector{matrices} && scales->shape() != std::vector<std::int64_t>{1}) {
    fail("{} does not have one scale for each matrix. Convert the model again.", label);
  }
  auto floats = apply_scales(label, plain, scales, {}, matrices);
  if (type == kNvfp4Id) return std::make_shared<ScaledNvfp4>(floats, plain, scales);
  return std::make_shared<RoundedToQ8>(floats);
}

}  // namespace plait::formats::gguf
