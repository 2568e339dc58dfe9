#include "formats/mlc/faster_transformer.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "formats/packed/packing.h"
#include "program/panel.h"

namespace plait::formats::mlc {
namespace {

// The bytes are [rows / 4][columns / 64][4 rows][64 columns], whatever shape the index gives them.
constexpr int kTileRows = 4;
constexpr int kTileColumns = 64;

class FtMatrix final : public StoredTensor {
 public:
  FtMatrix(std::string name, std::shared_ptr<const StoredTensor> quants,
           std::shared_ptr<const StoredTensor> scales)
      : name_(std::move(name)),
        quants_(std::move(quants)),
        scales_(std::move(scales)),
        columns_(static_cast<int>(quants_->shape()[0])),
        shape_{scales_->shape()[1], columns_},
        format_(packed::kFtPacking.format(columns_)) {}

  const std::vector<std::int64_t>& shape() const override { return shape_; }
  void check_readable() const override { scales_->check_readable(); }
  bool is_output_major() const override { return true; }
  std::optional<program::WeightFormat> own_format() const override { return format_; }
  std::vector<std::int64_t> read_integers() const override { fail("Weights are not integers."); }

  void read(std::int64_t first_element, std::span<float> out) const override {
    PLAIT_CHECK(first_element % columns_ == 0 && out.size() % columns_ == 0);
    float* next = out.data();
    for_each_row(first_element / columns_, std::ssize(out) / columns_,
                 [&](std::span<const std::uint8_t> quants, float scale) {
                   for (const int quant : quants) *next++ = static_cast<float>(quant - 8) * scale;
                 });
  }

  void read_panel(std::int64_t first_row, int rows, std::span<std::byte> panel) const override {
    int row = 0;
    for_each_row(first_row, rows, [&](std::span<const std::uint8_t> quants, float scale) {
      program::BlockQuants block;
      for (int at = 0; at < columns_; at += program::kBlockColumns) {
        std::copy_n(&quants[at], block.size(), block.begin());
        program::write_quants(format_, panel.data(), row, at / program::kBlockColumns, block);
      }
      program::write_super_block_scale(format_, panel.data(), row++, 0, scale);
    });
  }

 private:
  template <class Use>
  void for_each_row(std::int64_t first, std::int64_t count, Use use) const {
    constexpr int kTileWords = kTileColumns / 8;
    std::vector<float> scales(count);
    scales_->read(first, scales);
    std::vector<std::uint32_t> words(size_t{kTileRows} * columns_ / 8);
    std::vector<std::uint8_t> quants(columns_);
    for (std::int64_t row = first; row < first + count; ++row) {
      const auto in_tile = static_cast<int>(row % kTileRows);
      if (row == first || in_tile == 0) {
        quants_->read_raw("I8", (row - in_tile) * columns_ / 2,
                          std::as_writable_bytes(std::span(words)));
      }
      for (int at = 0; at < columns_ / 8; ++at) {
        std::uint32_t word =
            words[(at / kTileWords * kTileRows + in_tile) * kTileWords + at % kTileWords];
        // Of 32 columns, the first word holds 0, 8, 16, 24, 1, 9, 17 and 25, and the next 2 more.
        for (int field = 0; field < 8; ++field, word >>= 4) {
          quants[at / 4 * 32 + at % 4 * 2 + field % 4 * 8 + field / 4] = word & 15;
        }
      }
      check_order(quants, scales[row - first]);
      use(quants, scales[row - first]);
    }
  }

  // Nothing in the folder names the GPU. But a row's largest weight is always 7 steps, unless its
  // scale is too small for a half to hold well, and rows in Volta's order soon lack one.
  void check_order(std::span<const std::uint8_t> quants, float scale) const {
    const auto is_largest = [](int quant) { return std::abs(quant - 8) >= 7; };
    if (std::abs(scale) < 0x1p-14F || std::ranges::any_of(quants, is_largest)) return;
    fail(
        "{} is not in the order that q4f16_ft has for Turing and later GPUs. Name the model's "
        "q4f16_1 version, or the original.",
        name_);
  }

  std::string name_;
  std::shared_ptr<const StoredTensor> quants_;
  std::shared_ptr<const StoredTensor> scales_;
  int columns_;
  std::vector<std::int64_t> shape_;
  program::WeightFormat format_;
};

}  // namespace

std::shared_ptr<const StoredTensor> make_ft_matrix(std::string name,
                                                   std::shared_ptr<const StoredTensor> quants,
                                                   std::shared_ptr<const StoredTensor> scales) {
  const std::vector<std::int64_t>& shape = quants->shape();
  if (shape.size() != 2 || shape[0] > 1 << 18 || shape[0] % kTileColumns != 0 ||
      2 * shape[1] % kTileRows != 0 ||
      scales->shape() != std::vector<std::int64_t>{1, 2 * shape[1]}) {
    fail("{} does not have the quants and the scales of q4f16_ft. Download it again.", name);
  }
  return std::make_shared<FtMatrix>(std::move(name), std::move(quants), std::move(scales));
}

}  // namespace plait::formats::mlc
