#include "backend/reference/reference_low_rank.h"

#include <cmath>

#include "backend/reference/reference_math.h"
#include "program/low_rank.h"

namespace plait::backend::reference {

LowRankTerm::LowRankTerm(const HostExecutor& step, const program::Projection& by, int row,
                         std::span<const float> padded_in)
    : step_(step) {
  const program::LowRankUpdate* update = program::find_update(by.updates, step.adapter(row));
  if (update == nullptr) return;
  b_ = update->b;
  const program::Weight& a = step.program()[update->a];
  for (int rank = 0; rank < a.columns; ++rank) {
    Lanes sums{};
    for (int at = 0; at < std::ssize(padded_in); ++at) {
      const std::byte* panel = step.weights().panel(update->a, at / program::kPanelRows);
      const int lane = at % program::kPanelRows;
      sums[at % kSumLanes] =
          std::fma(padded_in[at] * program::low_rank_scale(panel, lane),
                   program::low_rank_element(a, panel, lane, rank), sums[at % kSumLanes]);
    }
    shrunk_.push_back(sum_of(sums));
  }
}

float LowRankTerm::add_to(float sum, int column) const {
  if (shrunk_.empty()) return sum;
  const std::byte* panel = step_.weights().panel(b_, column / program::kPanelRows);
  const int lane = column % program::kPanelRows;
  float expanded = 0;
  for (int rank = 0; rank < std::ssize(shrunk_); ++rank) {
    expanded = std::fma(
        shrunk_[rank], program::low_rank_element(step_.program()[b_], panel, lane, rank), expanded);
  }
  return std::fma(expanded, program::low_rank_scale(panel, lane), sum);
}

}  // namespace plait::backend::reference
