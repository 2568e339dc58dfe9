#include "engine/loop/pooling.h"

#include <algorithm>
#include <cmath>

namespace plait::engine {

using formats::Pooling;

Pooler::Pooler(const formats::EmbeddingSettings& settings, int width)
    : pooling_(settings.pooling), normalize_(settings.normalize), sums_(width) {}

void Pooler::add(int position, std::span<const float> hidden_state) {
  if (position == 0 || pooling_ == Pooling::last_token) {
    std::ranges::copy(hidden_state, sums_.begin());
    count_ = 1;
  } else if (pooling_ == Pooling::mean) {
    for (size_t at = 0; at < sums_.size(); ++at) sums_[at] += hidden_state[at];
    ++count_;
  }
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
