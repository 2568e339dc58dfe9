#include "backend/positions.h"

#include "base/error.h"
#include "base/math.h"

namespace plait::backend {

const ImageRun* image_at(const Segment& segment, int position) {
  const auto run = std::ranges::upper_bound(segment.images, position, {}, &ImageRun::end);
  return run != segment.images.end() && run->first_position <= position ? &*run : nullptr;
}

int first_of_image(const Segment& segment, int position) {
  const ImageRun* run = image_at(segment, position);
  return run == nullptr ? position : std::max(run->first_position, segment.first_position);
}

int Mask::last_of_image(const Segment& segment, int position) {
  const ImageRun* run = image_at(segment, position);
  if (run == nullptr) return position;
  PLAIT_CHECK(run->end() <= segment.first_position + segment.token_count);
  return run->end() - 1;
}

PageId state_of(const Segment& segment, int block) {
  const auto span = std::ranges::lower_bound(segment.states, block, {}, &StateSpan::last_block);
  PLAIT_CHECK(span != segment.states.end());
  return span->state;
}

void write_rotation(const program::Rope& rope, const Segment& segment, int position,
                    std::span<float> out) {
  const int in_cache = rope.kept_tokens > 0 ? std::min(position, rope.kept_tokens - 1) : position;
  RopePosition axes;
  if (rope.for_sink_tokens && position > in_cache) {
    position = in_cache;
    axes.fill(in_cache);
  } else if (segment.rope_positions.empty()) {
    axes.fill(position + segment.rope_shift);
  } else {
    axes = segment.rope_positions[position - segment.first_position];
  }
  const bool is_long = segment.long_rope && !rope.long_frequencies.empty();
  const std::vector<float>& frequencies = is_long ? rope.long_frequencies : rope.frequencies;
  const size_t pairs = frequencies.size();
  for (size_t pair = 0; pair < pairs; ++pair) {
    // The angle is rounded to a float, as it was when the model was trained. Past the tokens that
    // a cache keeps, that would blur the distances between them more and more.
    const int along = axes[rope.axes.empty() ? 0 : rope.axes[pair]];
    const double angle = position == in_cache ? static_cast<float>(along) * frequencies[pair]
                                              : along * double{frequencies[pair]};
    const math::SineCosine turn = math::sine_cosine(angle);
    out[pair] = static_cast<float>(turn.cosine) * rope.magnitude;
    out[pairs + pair] = static_cast<float>(turn.sine) * rope.magnitude;
  }
  const program::Rope::QueryGrowth& growth = rope.query_growth;
  const int periods = growth.strength != 0 ? (in_cache + growth.offset) / growth.period : 0;
  out.back() = periods > 0 ? static_cast<float>(1 + growth.strength * math::log(1 + periods)) : 1;
}

int rotation_floats(const program::Program& program) {
  size_t max_pairs = 0;
  for (const program::Rope& rope : program.ropes)
    max_pairs = std::max(max_pairs, rope.frequencies.size());
  return 2 * static_cast<int>(max_pairs) + 1;
}

}  // namespace plait::backend
