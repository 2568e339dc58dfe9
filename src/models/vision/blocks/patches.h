// The two ends of a tower's programs, and the plans that most towers share.
#pragma once
#include "models/blocks/block.h"
#include "models/vision/tower.h"

namespace plait::models {

struct PatchInput {
  ValueId pixels;
  ValueId position;  // It is meaningless in a tower with no `position_width`.
};

// Records the encoder's Input op. The tower must have its `patch_size` and `position_width`.
PatchInput patch_input(Builder& b, const Tower& tower);

// A convolution whose stride is its size. It stays in floats, since pixels would lose by rounding.
ValueId embed_patches(Builder& b, ValueId pixels, int width, const std::string& module, bool bias);

program::Program finish_stage(Builder& b, ValueId rows);  // Makes `rows` the program's output.

// Both add to Tower::tables, and return the index.
int add_table(Tower& tower, const program::Tensor& tensor, int rows, int columns);
int add_vector(Tower& tower, const program::Tensor& tensor, int size);

// Adds a row of a table that is as wide as `out`.
void add_table_row(std::span<const float> table, int row, std::span<float> out, float factor = 1);

// Appends the patches of the plan's grid, by rows.
void plan_patches(TilePlan& plan);

// Appends a row of the projector, made of the square of `side` patches a side that is in this row
// and column of such squares. plan_patches() must have laid them out.
void plan_square(TilePlan& plan, int side, int row, int column, int target);

// Does both, for every whole square by rows.
void plan_squares(TilePlan& plan, int side);

}  // namespace plait::models
