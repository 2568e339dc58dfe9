// Describes a batch to the kernels, in the tables that kernels/interface.glsl lays out.
#pragma once
#include <algorithm>
#include <compare>
#include <span>
#include <vector>

#include "backend/gpu/executor_plan.h"
#include "backend/gpu/rotation_writer.h"

namespace plait::backend::gpu {

// Upper bounds that size a step's dispatches. Steps of one class share their recordings.
struct ShapeClass {
  int rows = 0;
  int runs = 1;                 // This and the others below bound every row chunk.
  int items = 1;                // This counts attention items.
  int rounds = 1;               // The longest item takes this many dispatches.
  bool has_long_items = false;  // Some item takes several KV splits in turn.
  bool has_adapters = false;    // Without any, a step skips the low-rank updates.
  bool has_images = false;      // Without any, a step does not read RowChunk::images.
  int pass = 0;

  auto operator<=>(const ShapeClass&) const = default;
};

// Rounds up to a power of two, or to whole chunks.
int rows_class(int rows, int chunk_rows);

class StepTableWriter {
 public:
  StepTableWriter(const program::Program& program, const ExecutorPlan& plan);

  // Raises `shape` to cover the chunk. It never reads `table`, which is upload memory.
  void write_chunk(const Batch& batch, int chunk, std::span<int> table, ShapeClass& shape);
  // Writes the images' rows of the last chunk that was written.
  void write_images(std::span<float> out) const;
  // `adapters` has one for each of the body's rows, or none.
  static void write_picks(std::span<const int> rows, std::span<int> table,
                          std::span<const int> adapters = {});

 private:
  struct Run {
    const Segment* segment;
    int first_row;
    int rows;
    int position;  // The position of first_row.

    int last_of_segment() const { return segment->first_position + segment->token_count - 1; }
  };

  // Rows of one run that attend together, and the KV splits that they see.
  struct QueryTile {
    int first_row;
    int rows;
    int first_split;
    int splits;
    bool may_split;
    int sink_splits;  // Unless it is 0, one more item takes the sink tokens.

    // The first item takes up to `in_turn` splits, and each later one takes a single split.
    int items(int in_turn) const { return may_split ? std::max(splits - in_turn, 0) + 1 : 1; }
  };

  int reserve(int words);
  void find_runs(const Batch& batch, int first_row);
  void write_run(const Run& run, int record, std::span<const TokenId> tokens);
  int write_states(const Run& run);
  int write_pages(std::span<const PageId> table, int first, int end);
  void write_block_tables(const Run& run, int record);
  int write_visible(const Mask& mask, int pass);
  void find_tiles(const Mask& mask);
  int min_splits_in_turn() const;
  void write_mask(const Mask& mask, int record, ShapeClass& shape);
  int write_rotations();
  int write_adapters();

  const program::Program& program_;
  const ExecutorPlan& plan_;
  RotationWriter rotations_;
  std::vector<Run> runs_;
  std::vector<QueryTile> tiles_;
  int rows_ = 0;
  std::span<int> table_;
  int used_ = 0;
};

}  // namespace plait::backend::gpu
