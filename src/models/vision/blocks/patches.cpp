#include "models/vision/blocks/patches.h"

namespace plait::models {

PatchInput patch_input(Builder& b, const Tower& tower) {
  const ValueId row = b.input(tower.encoder_input_width());
  if (tower.position_width == 0) return {row, row};
  const int pixels = b.width(row) - tower.position_width;
  return {b.slice(row, 0, pixels), b.slice(row, pixels, tower.position_width)};
}

ValueId embed_patches(Builder& b, ValueId pixels, int width, const std::string& module, bool bias) {
  return b.linear(pixels, width, {.name = module + ".weight", .stays_float = true},
                  bias ? std::optional(program::Tensor{module + ".bias"}) : std::nullopt);
}

program::Program finish_stage(Builder& b, ValueId rows) {
  b.output(kTowerRows, rows, program::Output::Rows::every_token);
  return std::move(b).finish();
}

int add_table(Tower& tower, const program::Tensor& tensor, int rows, int columns) {
  tower.tables.push_back({tensor, program::Weight::Role::positions, rows, columns});
  return static_cast<int>(tower.tables.size()) - 1;
}

int add_vector(Tower& tower, const program::Tensor& tensor, int size) {
  const int index = add_table(tower, tensor, 1, size);
  tower.tables.back().role = program::Weight::Role::vector;
  return index;
}

void add_table_row(std::span<const float> table, int row, std::span<float> out, float factor) {
  const std::span<const float> values = table.subspan(row * out.size(), out.size());
  for (size_t at = 0; at < out.size(); ++at) out[at] += factor * values[at];
}

void plan_patches(TilePlan& plan) {
  for (int row = 0; row < plan.grid.height; ++row) {
    for (int column = 0; column < plan.grid.width; ++column) plan.patches.push_back({row, column});
  }
}

void plan_square(TilePlan& plan, int side, int row, int column, int target) {
  const auto first = static_cast<int>(std::ssize(plan.patches) - plan.grid.area());
  for (int y = row * side; y < (row + 1) * side; ++y) {
    for (int x = column * side; x < (column + 1) * side; ++x) {
      plan.sources.push_back(first + y * plan.grid.width + x);
    }
  }
  plan.targets.push_back(target);
}

void plan_squares(TilePlan& plan, int side) {
  plan_patches(plan);
  for (int row = 0; row < plan.grid.height / side; ++row) {
    for (int column = 0; column < plan.grid.width / side; ++column) {
      plan_square(plan, side, row, column, static_cast<int>(plan.targets.size()));
    }
  }
}

}  // namespace plait::models
