#include "program/shard_source.h"

#include <algorithm>
#include <vector>

#include "program/panel.h"

namespace plait::program {

void ShardSource::read(const Weight& shard, int first_panel, std::span<std::byte> out) const {
  if (shard.role == Weight::Role::low_rank) return whole_.read(shard, first_panel, out);
  const bool is_vector = shard.role == Weight::Role::vector;
  Weight weight = shard;
  (is_vector ? weight.columns : weight.rows) = shard.unsharded_size;
  weight.shard_first = weight.unsharded_size = 0;

  const int end = shard.shard_first + shard.rows;
  if (!is_vector && shard.shard_first % kPanelRows == 0 &&
      (end % kPanelRows == 0 || end == weight.rows)) {
    return whole_.read(weight, shard.shard_first / kPanelRows + first_panel, out);
  }

  std::vector<std::byte> panel(weight.panel_bytes());
  if (is_vector) {
    whole_.read(weight, 0, panel);
    std::copy_n(&panel[shard.shard_first * sizeof(float)], shard.columns * sizeof(float),
                out.begin());
    return;
  }
  const int first = shard.shard_first + first_panel * kPanelRows;
  const int stop = std::min(end, first + static_cast<int>(out.size() / panel.size()) * kPanelRows);
  for (int row = first; row < stop;) {
    const int from_row = row % kPanelRows;
    if (row == first || from_row == 0) {
      std::ranges::fill(panel, std::byte{});
      whole_.read(weight, row / kPanelRows, panel);
    }
    const int to_row = (row - first) % kPanelRows;
    const int count = std::min(kPanelRows - std::max(from_row, to_row), stop - row);
    copy_rows(weight.format, panel, count, out.subspan((row - first) / kPanelRows * panel.size()),
              to_row, from_row);
    row += count;
  }
}

}  // namespace plait::program
