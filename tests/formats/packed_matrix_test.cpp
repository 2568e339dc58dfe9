// Packed matrices that are too large for one band, against the formats' own formulas.
#include <gmock/gmock.h>

#include <cstring>

#include "formats/packed/matrix.h"

namespace plait::formats::packed {
namespace {

using Shape = std::vector<std::int64_t>;

std::uint32_t word_at(std::int64_t index) { return (index + 1) * 0x9E3779B97F4A7C15U >> 32; }
float float_at(std::int64_t index) { return static_cast<float>(index % 61 + 1); }
int nibble_at(std::int64_t word, int nibble) {
  return static_cast<int>(word_at(word) >> 4 * nibble & 15);
}

// Each element is a function of its index.
class Computed final : public StoredTensor {
 public:
  explicit Computed(Shape shape) : shape_(std::move(shape)) {}

  const Shape& shape() const override { return shape_; }
  void check_readable() const override {}
  std::vector<std::int64_t> read_integers() const override { return {}; }
  void read(std::int64_t first, std::span<float> out) const override {
    for (float& value : out) value = float_at(first++);
  }
  void read_raw(std::string_view /*type*/, std::int64_t first,
                std::span<std::byte> out) const override {
    for (size_t at = 0; at < out.size(); at += 4, first += 4) {
      const std::uint32_t word = word_at(first / 4);
      std::memcpy(&out[at], &word, 4);
    }
  }

 private:
  Shape shape_;
};

TEST(PackedMatrix, ReadsTheSameRowsWhicheverBandTheyAreIn) {
  constexpr int kRows = 600;
  constexpr int kColumns = 16384;
  constexpr int kGroup = 128;
  constexpr int kAwqNibbles[] = {0, 4, 1, 5, 2, 6, 3, 7};
  const auto bands = std::make_shared<Bands>();
  const auto make = [&](Packing::Layout layout, const Shape& quants) {
    return Matrix("w", {.layout = layout, .bits = 4, .group = kGroup},
                  {std::make_shared<Computed>(quants),
                   std::make_shared<Computed>(Shape{kColumns / kGroup, kRows}),
                   std::make_shared<Computed>(Shape{kColumns / kGroup, kRows / 8})},
                  0, bands);
  };
  const Matrix awq = make(Packing::Layout::shuffled, {kColumns, kRows / 8});
  const Matrix gptq = make(Packing::Layout::columns, {kColumns / 8, kRows});

  std::vector<float> values(kColumns);
  for (const Matrix* matrix : {&awq, &gptq, &awq}) {
    const bool is_awq = matrix == &awq;
    for (const std::int64_t row : {3, 223, 224, 599, 450}) {
      matrix->read(row * kColumns, values);
      const int nibble = is_awq ? kAwqNibbles[row % 8] : static_cast<int>(row % 8);
      for (std::int64_t column = 0; column < kColumns; column += 37) {
        const int quant = is_awq
                              ? nibble_at(column * kRows / 8 + row / 8, nibble)
                              : nibble_at(column / 8 * kRows + row, static_cast<int>(column % 8));
        const int zero = nibble_at(column / kGroup * kRows / 8 + row / 8, nibble);
        ASSERT_EQ(values[column],
                  static_cast<float>(quant - zero) * float_at(column / kGroup * kRows + row))
            << row << ", " << column;
      }
      EXPECT_LT(bands->mine().quants.size() * 4, kReaderBytes / 2);
    }
  }
}

}  // namespace
}  // namespace plait::formats::packed
