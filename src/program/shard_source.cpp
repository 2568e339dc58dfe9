#include "program/shard_source.h"

#include <algorithm>
#include <vector>

#include "program/panel.h"

namespace plait::program {

void ShardSource::read(const Weight& share, int first_panel, std::span<std::byte> out) const {
  const bool is_vector = share.role == Weight::Role::vector;
  Weight weight = share;
  (is_vector ? weight.columns : weight.rows) = share.unsharded_size;
  weight.shard_first = weight.unsharded_size = 0;

  const int end = share.shard_first + share.rows;
  if (!is_vector && share.shard_first % kPanelRows == 0 &&
      (end % kPanelRows == 0 || end == weight.rows)) {
    return whole_.read(weight, share.shard_first / kPanelRows + first_panel, out);
  }

  std::vector<std::byte> piece(weight.panel_bytes());
  if (is_vector) {
    whole_.read(weight, 0, piece);
    std::copy_n(&piece[share.shard_first * sizeof(float)], share.columns * sizeof(float),
                out.begin());
    return;
  }
  const int first = share.shard_first + first_panel * kPanelRows;
  const int stop = std::min(end, first + static_cast<int>(out.size() / piece.size()) * kPanelRows);
  for (int row = first; row < stop;) {
    const int from_row = row % kPanelRows;
    if (row == first || from_row == 0) {
      std::ranges::fill(piece, std::byte{});
      whole_.read(weight, row / kPanelRows, piece);
    }
    const int to_row = (row - first) % kPanelRows;
    const int count = std::min(kPanelRows - std::max(from_row, to_row), stop - row);
    copy_rows(weight.format, piece, count, out.subspan((row - first) / kPanelRows * piece.size()),
              to_row, from_row);
    row += count;
  }
}

}  // namespace plait::program
