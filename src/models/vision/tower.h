// A vision tower turns an image's tiles into the embeddings of its placeholder tokens. It is two
// plain programs, because merging patches changes the number of rows, and the host's steps before
// each. For each tile of an image:
//
//   plan_tile() -> fill_encoder_rows() -> encoder -> fill_projector_rows() -> projector
#pragma once
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "image/processor.h"
#include "program/program.h"

namespace plait::models {

// Each program has one Input op, and this one output, for every row. Neither looks at token ids.
inline constexpr std::string_view kTowerRows = "rows";

// Where each row of the two programs comes from, and where the results go.
struct TilePlan {
  // It counts patches from the tile's top left. A class token has -1 for both.
  struct Patch {
    int row;
    int column;
  };

  image::Size grid;  // In patches.
  // The encoder's rows, which are one segment from position 0. For a RoPE with sections, a row's
  // three positions are 0, its `row` and its `column`.
  std::vector<Patch> patches;
  // For an encoder with window attention, the number of consecutive rows in each window.
  std::vector<int> windows = {};

  // Tower::merged_rows of these make each row of the projector. They index `patches`, or else all
  // are separator(n), and the row is Tower::tables[n].
  std::vector<int> sources = {};
  // For each row of the projector, which of the image's placeholder tokens it fills. An image's
  // tiles fill each exactly once.
  std::vector<int> targets = {};

  static constexpr int separator(int table) { return -1 - table; }
};

using TowerTables = std::vector<std::vector<float>>;  // The values of Tower::tables.

struct Tower {
  // Its input is a patch's pixels, and then `position_width` columns from `position`.
  program::Program encoder;
  // It treats each row on its own, so it may run on any number at a time. Its output is a token's
  // embedding, followed by one as wide for each of ImageTokens::deepstack_layers.
  program::Program projector;
  // Vectors that the host reads, such as a table of positions that it interpolates.
  std::vector<program::Weight> tables;

  int patch_size = 0;
  image::Tile::Order pixel_order = image::Tile::Order::kChannelsFirst;
  int position_width = 0;
  std::function<void(const TowerTables&, const TilePlan&, int row, std::span<float> out)> position;

  int merged_rows = 1;    // So many of the encoder's rows make one of the projector's.
  bool averages = false;  // They are averaged. Otherwise they are laid side by side.

  // Fills in a plan that has only its grid. Its targets may count from 0, for plan_tile() to move
  // behind those of the tiles before, unless the tower `places_tiles` itself.
  std::function<void(const image::Layout&, int tile, TilePlan&)> plan;
  bool places_tiles = false;

  int encoder_input_width() const { return 3 * patch_size * patch_size + position_width; }
  int projector_input_width() const;
  // These bound the rows of any plan, for tiles within the processor's image::Bounds.
  int max_encoder_rows(const image::Bounds& bounds) const;
  int max_projector_rows(const image::Bounds& bounds) const;

  std::vector<program::Weight> weights()
      const;  // Those of both programs and the tables, once each.
};

TilePlan plan_tile(const Tower& tower, const image::Layout& layout, int tile);

TowerTables read_tables(const Tower& tower, const program::WeightSource& source);
std::int64_t table_bytes(const Tower& tower);

// Both fill `out` with whole rows of input, back to back, from `first_row` on. Any thread may call
// them. `encoded` has all of the encoder's output for the tile, with `stride` floats to a row.
void fill_encoder_rows(const Tower& tower, const TowerTables& tables, const TilePlan& plan,
                       const image::Tile& tile, int first_row, std::span<float> out);
void fill_projector_rows(const Tower& tower, const TowerTables& tables, const TilePlan& plan,
                         const float* encoded, int stride, int first_row, std::span<float> out);

}  // namespace plait::models
