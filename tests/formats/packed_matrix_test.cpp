// Packed matrices that are too large for one chunk, against the formats' own formulas.
#include <gmock/gmock.h>

#include <cmath>
#include <cstring>

#include "base/float8.h"
#include "base/json.h"
#include "formats/packed/matrix.h"
#include "formats/packed/scheme.h"
#include "support/errors.h"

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

TEST(PackedMatrix, ReadsTheSameRowsWhicheverChunkTheyAreIn) {
  constexpr int kRows = 600;
  constexpr int kColumns = 16384;
  constexpr int kGroup = 128;
  constexpr int kAwqNibbles[] = {0, 4, 1, 5, 2, 6, 3, 7};
  const auto chunks = std::make_shared<RowChunks>();
  const auto make = [&](Packing::Layout layout, const Shape& quants) {
    return Matrix("w", {.layout = layout, .bits = 4, .group = kGroup},
                  {std::make_shared<Computed>(quants),
                   std::make_shared<Computed>(Shape{kColumns / kGroup, kRows}),
                   std::make_shared<Computed>(Shape{kColumns / kGroup, kRows / 8})},
                  0, chunks);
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
      EXPECT_LT(chunks->mine().quants.size() * 4, kReaderBytes / 2);
    }
  }
}

// Eight outputs' zero points in one word.
class ZeroWord final : public StoredTensor {
 public:
  explicit ZeroWord(std::uint32_t word) : word_(word) {}

  const Shape& shape() const override { return shape_; }
  void check_readable() const override {}
  std::vector<std::int64_t> read_integers() const override { return {}; }
  void read(std::int64_t /*first*/, std::span<float> /*out*/) const override {}
  void read_raw(std::string_view /*type*/, std::int64_t /*first*/,
                std::span<std::byte> out) const override {
    std::memcpy(out.data(), &word_, sizeof(word_));
  }

 private:
  Shape shape_ = {1, 1};
  std::uint32_t word_;
};

Packing gptq_with(const std::string& members) {
  const std::string settings = R"({"quant_method": "gptq", "sym": false, )" + members + "}";
  return *find_scheme(Config({{"quantization_config", Json::parse(settings)}}, "config.json"))
              ->packing;
}

TEST(PackedMatrix, AGptqZeroPointOfZeroIsReadAsItsWriterStoredIt) {
  constexpr std::uint32_t kZeros = 0x9F0800A0;
  const std::pair<const char*, std::uint32_t> cases[] = {
      {R"("meta": {"quantizer": ["gptqmodel:2.2.0"]})", kZeros - 0x11111111},
      {R"("meta": {"quantizer": "gptqmodel:7.7.0"})", kZeros - 0x11111111},
      {R"("meta": {"quantizer": ["optimum:2.0", "gptqmodel:7.10.0"]})", 0x8EF7FF9F},
      {R"("damp_percent": 0.1)", 0x8EF7FF9F}};
  for (const auto& [members, stored] : cases) {
    const Matrix matrix(
        "w", gptq_with(members),
        {std::make_shared<Computed>(Shape{4, 8}), std::make_shared<Computed>(Shape{1, 8}),
         std::make_shared<ZeroWord>(stored)},
        0, std::make_shared<RowChunks>());
    std::vector<float> values(32);
    for (std::int64_t row = 0; row < 8; ++row) {
      matrix.read(row * 32, values);
      const auto zero = static_cast<int>(kZeros >> 4 * row & 15);
      EXPECT_EQ(values[0], static_cast<float>(nibble_at(row, 0) - zero) * float_at(row)) << members;
    }
  }
}

TEST(PackedMatrix, AnUnknownQuantizationSettingIsRefused) {
  EXPECT_THAT(test::error_of([] { gptq_with(R"("act_bits": 8)"); }),
              testing::HasSubstr("quantization_config.act_bits is 8"));
}

// The formulas are those of the OCP's specifications.
TEST(Float8, EveryCodeHasItsValue) {
  for (int code = 0; code < 256; ++code) {
    const auto value = [code](int mantissa_bits, int bias) {
      const int exponent = (code & 127) >> mantissa_bits;
      const double fraction = std::ldexp(code & ((1 << mantissa_bits) - 1), -mantissa_bits);
      return (code < 128 ? 1 : -1) *
             std::ldexp(fraction + (exponent > 0 ? 1 : 0), std::max(exponent, 1) - bias);
    };
    const auto byte = static_cast<std::uint8_t>(code);
    const auto expect = [code](float actual, bool is_finite, double wanted) {
      EXPECT_EQ(std::isfinite(actual), is_finite) << code;
      EXPECT_TRUE(!is_finite || actual == wanted) << code;
    };
    expect(to_float(E4M3{byte}), code % 128 < 127, value(3, 7));
    expect(to_float(E5M2{byte}), code % 128 < 124, value(2, 15));
    expect(to_float(E8M0{byte}), code < 255, std::ldexp(1.0, code - 127));
  }
}

}  // namespace
}  // namespace plait::formats::packed
