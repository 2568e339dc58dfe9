#include "models/vision/tower.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "program/panel.h"

namespace plait::models {
namespace {

using program::Weight;

int tower_output_width(const program::Program& program) {
  return program[program.output(kTowerRows).value].width;
}

int tokens_before(const image::Layout& layout, int tile) {
  int tokens = 0;
  for (const image::Piece& piece : layout.pieces) tokens += piece.tile < tile ? piece.tokens : 0;
  return tokens;
}

std::vector<float> read_table(const Weight& table, const program::WeightSource& source) {
  std::vector<float> values;
  values.reserve(static_cast<size_t>(table.rows) * table.columns);
  std::vector<float> row(round_up(table.columns, program::kBlockColumns));
  std::vector<std::byte> panel;
  for (int index = 0; index < table.rows; ++index) {
    if (table.role == Weight::Role::vector) {
      source.read(table, 0, std::as_writable_bytes(std::span(row)));
    } else {
      if (index % program::kPanelRows == 0) {
        panel.assign(static_cast<size_t>(table.panel_bytes()), std::byte{});
        source.read(table, index / program::kPanelRows, panel);
      }
      program::read_row(table.format, panel.data(), index % program::kPanelRows, row);
    }
    values.insert(values.end(), row.begin(), row.begin() + table.columns);
  }
  return values;
}

}  // namespace

int Tower::projector_input_width() const {
  return tower_output_width(encoder) * (averages ? 1 : merged_rows);
}

// One more row is for a class token.
int Tower::max_encoder_rows(const image::Bounds& bounds) const {
  return static_cast<int>(bounds.tile_pixels / (std::int64_t{patch_size} * patch_size)) + 1;
}

// A tower that places its tiles may end each row of one with a separator, and add one more.
int Tower::max_projector_rows(const image::Bounds& bounds) const {
  const int separators = places_tiles ? bounds.tile_side / patch_size + 1 : 0;
  return max_encoder_rows(bounds) / merged_rows + separators;
}

std::vector<Weight> Tower::weights() const {
  std::vector<Weight> all;
  std::set<std::pair<std::string, int>> listed;  // The programs may have a constant in common.
  for (const std::vector<Weight>* list : {&encoder.weights, &projector.weights, &tables}) {
    for (const Weight& weight : *list) {
      if (listed.emplace(weight.tensor.name, weight.tensor.first_row).second) all.push_back(weight);
    }
  }
  return all;
}

TilePlan plan_tile(const Tower& tower, const image::Layout& layout, int tile) {
  const image::Size size = layout.tiles.at(tile);
  TilePlan plan{.grid = {size.width / tower.patch_size, size.height / tower.patch_size}};
  tower.plan(layout, tile, plan);
  PLAIT_CHECK(plan.sources.size() == plan.targets.size() * tower.merged_rows);
  const int first = tower.places_tiles ? 0 : tokens_before(layout, tile);
  for (int& target : plan.targets) target += first;
  return plan;
}

TowerTables read_tables(const Tower& tower, const program::WeightSource& source) {
  TowerTables tables;
  for (const Weight& table : tower.tables) tables.push_back(read_table(table, source));
  return tables;
}

std::int64_t table_bytes(const Tower& tower) {
  std::int64_t bytes = 0;
  for (const Weight& table : tower.tables) bytes += table.bytes();
  return bytes;
}

void fill_encoder_rows(const Tower& tower, const TowerTables& tables, const TilePlan& plan,
                       const image::Tile& tile, int first_row, std::span<float> out) {
  const int side = tower.patch_size;
  const int width = tower.encoder_input_width();
  for (int row = first_row; !out.empty(); ++row, out = out.subspan(width)) {
    const TilePlan::Patch patch = plan.patches[row];
    const std::span<float> pixels = out.first(width - tower.position_width);
    if (patch.row < 0) {
      std::ranges::fill(pixels, 0.0F);
    } else {
      tile.read_patch(patch.column * side, patch.row * side, side, tower.pixel_order,
                      pixels.data());
    }
    if (tower.position) {
      tower.position(tables, plan, row, out.subspan(pixels.size(), tower.position_width));
    }
  }
}

void fill_projector_rows(const Tower& tower, const TowerTables& tables, const TilePlan& plan,
                         const float* encoded, int stride, int first_row, std::span<float> out) {
  const int part_width = tower_output_width(tower.encoder);
  const int width = tower.projector_input_width();
  for (int row = first_row; !out.empty(); ++row, out = out.subspan(width)) {
    const int* sources = &plan.sources[static_cast<size_t>(row) * tower.merged_rows];
    if (sources[0] < 0) {
      std::ranges::copy(tables[TilePlan::separator(sources[0])], out.begin());
      continue;
    }
    for (int part = 0; part < tower.merged_rows; ++part) {
      const float* source = encoded + std::int64_t{sources[part]} * stride;
      if (tower.averages && part > 0) {
        for (int at = 0; at < width; ++at) out[at] += source[at];
      } else {
        std::copy_n(source, part_width, &out[static_cast<size_t>(part) * part_width]);
      }
    }
    if (!tower.averages) continue;
    for (float& sum : out.first(width)) sum /= static_cast<float>(tower.merged_rows);
  }
}

}  // namespace plait::models
