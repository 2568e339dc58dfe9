// Runs a vision tower's encoder, a pass at a time, on any of a tile's rows.
#pragma once
#include <memory>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "models/vision/tower.h"

namespace plait::engine {

class PassRunner {
 public:
  // `split` comes from program::split_passes(). A tile has at most `tile_rows`.
  static backend::Capacity capacity_for(const program::Program& split, int tile_rows,
                                        int step_rows);

  PassRunner(program::Program split, const backend::Capacity& capacity,
             std::unique_ptr<backend::Executor> executor);

  int passes() const { return static_cast<int>(program_.pass_ends.size()); }
  void start(const models::TilePlan& plan);

  // One row's work, in multiply-adds of a matmul.
  double row_work(int pass) const;
  // `rows` must ascend. The first pass takes their `input`.
  void run(int pass, std::span<const int> rows, std::span<const float> input);
  backend::Rows results() { return executor_->read(models::kTowerRows); }  // Of the last pass.

 private:
  const program::Attention* attention_of(int pass) const;

  const program::Program program_;
  const std::unique_ptr<backend::Executor> executor_;
  std::vector<std::vector<PageId>> pages_;
  std::vector<backend::StateSpan> states_;
  std::vector<backend::RopePosition> positions_;  // Each row of the tile has one.
  std::vector<int> window_ends_;
  backend::Batch batch_;
};

// The multiply-adds of the matmuls among these ops, for one row.
double matmul_work(const program::Program& program, std::span<const program::Op> ops);

}  // namespace plait::engine
