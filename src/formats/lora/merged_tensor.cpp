#include "formats/lora/merged_tensor.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace plait::formats::lora {
namespace {

// This many columns' sums stay in registers while every rank is added.
constexpr int kRunColumns = 32;

class MergedTensor final : public StoredTensor {
 public:
  MergedTensor(std::shared_ptr<const StoredTensor> base, Delta delta, bool transposed,
               std::shared_ptr<PerThread<KeptFactor>> kept)
      : base_(std::move(base)),
        delta_(std::move(delta)),
        transposed_(transposed),
        kept_(std::move(kept)),
        rank_(delta_.a->shape()[0]),
        columns_(base_->shape()[1]),
        stride_(columns_ + kRunColumns) {}

  const std::vector<std::int64_t>& shape() const override { return base_->shape(); }
  bool is_output_major() const override { return base_->is_output_major(); }
  bool is_input_major() const override { return base_->is_input_major(); }
  std::vector<std::int64_t> read_integers() const override { fail("Weights are not integers."); }

  void check_readable() const override {
    for (const auto& tensor : {base_, delta_.a, delta_.b}) tensor->check_readable();
  }

  void read(std::int64_t first_element, std::span<float> out) const override {
    base_->read(first_element, out);
    const std::vector<float>& along = factor_along_rows();
    const std::int64_t first_row = first_element / columns_;
    const std::int64_t rows = ceil_div(first_element + std::ssize(out), columns_) - first_row;
    const std::vector<float> across = factor_across_rows(first_row, rows);
    std::int64_t column = first_element % columns_;
    for (std::int64_t row = 0; row < rows; ++row, column = 0) {
      const auto part = out.first(std::min<std::int64_t>(std::ssize(out), columns_ - column));
      add_low_rank_update(&across[row * rank_], &along[column], part);
      out = out.subspan(part.size());
    }
  }

 private:
  // Its rows are padded, so that a whole run can be read from any column.
  const std::vector<float>& factor_along_rows() const {
    KeptFactor& kept = kept_->mine();
    if (kept.owner == this) return kept.values;
    kept = {};
    kept.values.resize(rank_ * stride_);
    if (transposed_) {
      std::vector<float> b(columns_ * rank_);
      delta_.b->read(0, b);
      for (std::int64_t at = 0; at < std::ssize(b); ++at) {
        kept.values[at % rank_ * stride_ + at / rank_] = b[at];
      }
    } else {
      for (std::int64_t at = 0; at < rank_; ++at) {
        delta_.a->read(at * columns_, std::span(kept.values).subspan(at * stride_, columns_));
      }
    }
    kept.owner = this;
    return kept.values;
  }

  // Returns the other factor for some rows, as [row][rank].
  std::vector<float> factor_across_rows(std::int64_t first_row, std::int64_t rows) const {
    std::vector<float> values(rows * rank_);
    if (!transposed_) {
      delta_.b->read(first_row * rank_, values);
      return values;
    }
    std::vector<float> run(rows);
    for (std::int64_t at = 0; at < rank_; ++at) {
      delta_.a->read(at * shape()[0] + first_row, run);
      for (std::int64_t row = 0; row < rows; ++row) values[row * rank_ + at] = run[row];
    }
    return values;
  }

  void add_low_rank_update(const float* across, const float* along, std::span<float> out) const {
    for (size_t first = 0; first < out.size(); first += kRunColumns) {
      std::array<float, kRunColumns> sums{};
      for (std::int64_t at = 0; at < rank_; ++at) {
        const float* run = along + at * stride_ + first;
#pragma GCC unroll 32
        for (int lane = 0; lane < kRunColumns; ++lane) sums[lane] += across[at] * run[lane];
      }
      const size_t count = std::min<size_t>(kRunColumns, out.size() - first);
      for (size_t lane = 0; lane < count; ++lane) out[first + lane] += delta_.scale * sums[lane];
    }
  }

  std::shared_ptr<const StoredTensor> base_;
  Delta delta_;
  bool transposed_;
  std::shared_ptr<PerThread<KeptFactor>> kept_;
  std::int64_t rank_;
  std::int64_t columns_;
  std::int64_t stride_;
};

}  // namespace

std::shared_ptr<const StoredTensor> make_merged_tensor(
    std::shared_ptr<const StoredTensor> base, Delta delta, bool transposed,
    std::shared_ptr<PerThread<KeptFactor>> kept) {
  return std::make_shared<MergedTensor>(std::move(base), std::move(delta), transposed,
                                        std::move(kept));
}

std::int64_t merging_bytes(const Delta& delta, std::int64_t stored_columns) {
  return 2 * delta.a->shape()[0] * (stored_columns + kRunColumns) * std::int64_t{sizeof(float)};
}

}  // namespace plait::formats::lora
