// One packed matrix, read as floats or moved into panels without rounding.
#pragma once
#include "base/units.h"
#include "formats/checkpoint.h"
#include "formats/packed/packing.h"
#include "formats/per_thread.h"

namespace plait::formats::packed {

class Matrix;

// In most layouts a row is spread over the whole tensor, so many rows are read at once and kept.
struct RowChunk {
  const Matrix* matrix = nullptr;
  std::int64_t first_row = 0;
  std::int64_t end_row = 0;
  std::vector<int> places;
  std::vector<std::uint32_t> quants;  // In these three, the outputs are the slower index.
  std::vector<std::uint32_t> zeros;
  std::vector<float> scales;
};

using RowChunks = PerThread<RowChunk>;  // The matrices of a checkpoint share one.

inline constexpr std::int64_t kReaderBytes = 4 * kMiB;  // A thread's chunk takes at most this.

struct Parts {
  std::shared_ptr<const StoredTensor> quants;
  std::shared_ptr<const StoredTensor> scales;
  std::shared_ptr<const StoredTensor> zeros;            // As the scales, eight outputs to a word.
  std::shared_ptr<const StoredTensor> group_of_column;  // It may be null.
};

// Returns where a panel holds each column, if each group is a run of consecutive columns.
std::vector<int> regular_places(const Packing& packing, int columns);

class Matrix final : public StoredTensor {
 public:
  // `name` is for messages. If `columns` is 0, the quants have no padding and give it. Throws an
  // Error unless the parts fit together.
  Matrix(std::string name, const Packing& packing, Parts parts, int columns,
         std::shared_ptr<RowChunks> chunks);

  const std::vector<std::int64_t>& shape() const override { return shape_; }
  void check_readable() const override { parts_.scales->check_readable(); }
  bool is_output_major() const override { return true; }
  std::optional<program::WeightFormat> own_format() const override { return format_; }
  void read(std::int64_t first_element, std::span<float> out) const override;  // Reads whole rows.
  std::vector<std::int64_t> read_integers() const override;
  void read_panel(std::int64_t first_row, int rows, std::span<std::byte> panel) const override;

  std::vector<int> places() const;  // Where a panel holds each column.

 private:
  struct Row;

  void check_shapes() const;
  void load(std::int64_t row, RowChunk& chunk) const;
  void unpack(std::int64_t row, RowChunk& chunk, Row& out) const;

  std::string name_;
  Packing packing_;
  Parts parts_;
  std::shared_ptr<RowChunks> chunks_;
  int columns_;
  int groups_ = 0;
  std::vector<std::int64_t> shape_;
  program::WeightFormat format_;
};

}  // namespace plait::formats::packed
