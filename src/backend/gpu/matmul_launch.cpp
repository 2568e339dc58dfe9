#include "backend/gpu/matmul_launch.h"

#include <algorithm>

#include "backend/gpu/panel_layout.h"

namespace plait::backend::gpu {
namespace {

// Reading a matrix counts as long as multiplying this many rows by it.
constexpr int kRowsPerWeightRead = 8;

struct Tiling {
  std::string_view kernel;
  int rows;  // A workgroup takes this many rows and columns.
  int columns;
  int threads = kGroupThreads;
  int shared_words = 0;

  std::array<int, 3> groups(MatMulBatch batch, int all_columns) const {
    return {ceil_div(batch.rows, rows), ceil_div(all_columns, columns), batch.matrices};
  }
};

Tiling portable_tiling(const DeviceInfo& device, bool is_float, int rows) {
  const bool has_tensor_cores = device.features >= Features::tensor_cores && !is_float;
  if (rows <= (has_tensor_cores ? 4 : 8)) return {"gemv", rows == 1 ? 1 : 4, kPanelSize};
  // Small tiles are four times as many, which a few rows need to keep memory busy. Large ones take
  // 124 to 256 registers without tensor cores, where Mali and Intel's older GPUs have 64.
  const bool has_registers = has_tensor_cores || (device.kind != DeviceKind::integrated &&
                                                  device.features >= Features::integer_dot);
  const int side = rows > 64 && has_registers ? 64 : 32;
  return {has_tensor_cores ? "gemm_tensor_cores" : "gemm", side, side};
}

Tiling native_tiling(const DeviceInfo& device, MatMulBatch batch, const MatMulParameters& fields) {
  const auto fills_the_cores = [&](const Tiling& tiling) {
    const auto [x, y, z] = tiling.groups(batch, fields.columns);
    return std::int64_t{x} * y * z > device.cores;
  };
  const Tiling gemm{"gemm_mma", kMmaTileRows, kMmaTileColumns, kMmaTileColumns, kMmaTileWords};
  if (batch.rows > 128 || (batch.rows > 32 && fills_the_cores(gemm))) return gemm;

  // Some experts get twice the average.
  const int most_rows = fields.routing == kForOneExpert ? 2 * batch.rows : batch.rows;
  Tiling gemv{"gemv_mma", most_rows <= 8 ? 8 : 32, kPanelSize, 32 * kKSplits};
  const int slabs = kKSplits * 2 * (gemv.rows == 8 ? 4 : 2);  // Each K split has two stages.
  gemv.shared_words = slabs * (gemv.rows * kMmaSlabWordsPerRow + kMmaSlabPadding);
  // Two blocks of half the size share a core, and one reads weights through the other's epilogue.
  if (fills_the_cores(gemv) && 2 * kWordBytes * gemv.shared_words < device.max_shared_bytes) {
    gemv.threads /= 2;
  }
  return gemv;
}

}  // namespace

Launch matmul_launch(const DeviceInfo& device, const program::Weight& matrix, MatMulBatch batch,
                     MatMulParameters fields) {
  const PanelLayout layout(matrix);
  const bool is_float = matrix.format.is_float();
  // Tensor cores would round 32-bit weights.
  const Tiling tiling = device.features >= Features::native && matrix.format.bits != 32
                            ? native_tiling(device, batch, fields)
                            : portable_tiling(device, is_float, batch.rows);
  const std::array<int, 3> groups = tiling.groups(batch, fields.columns);
  fields.panels = layout.offsets();
  fields.blocks = ceil_div(matrix.columns, program::kBlockColumns);
  fields.width = matrix.rows;
  fields.row_groups = groups[0];
  const double passes = (fields.flags & kMakesFactor) != 0 ? 2 : 1;
  return {.kernel = tiling.kernel,
          .constants = layout.kernel_constants(tiling.rows),
          .parameters = parameters_of(fields),
          .groups = groups,
          .multiply_adds = passes * batch.matrices * std::max(batch.rows, kRowsPerWeightRead) *
                           fields.columns * matrix.columns,
          .is_float = is_float,
          .threads = tiling.threads,
          .shared_bytes = static_cast<int>(kWordBytes * tiling.shared_words)};
}

}  // namespace plait::backend::gpu
