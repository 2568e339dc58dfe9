#include "engine/loop/pooling.h"

#include <algorithm>
#include <cmath>

namespace plait::engine {

Pooler::Pooler(bool normalize, int width) : normalize_(normalize), sums_(width) {}

void Pooler::add(std::span<const float> row, bool is_first) {
  if (is_first) {
    std::ranges::copy(row, sums_.begin());
    count_ = 1;
    return;
  }
  for (size_t at = 0; at < sums_.size(); ++at) sums_[at] += row[at];
  ++count_;
}

std::optional<std::vector<float>> Pooler::vector(int dimensions) const {
  const std::span<const double> kept = std::span(sums_).first(dimensions);
  double squares = 0;
  for (const double sum : kept) squares = std::fma(sum, sum, squares);
  if (!std::isfinite(squares)) return std::nullopt;
  const double divisor = normalize_ && squares > 0 ? std::sqrt(squares) : count_;
  std::vector<float> values(kept.size());
  std::ranges::transform(kept, values.begin(),
                         [&](double sum) { return static_cast<float>(sum / divisor); });
  return values;
}

}  // namespace plait::engine
