#include "backend/gpu/rotation_writer.h"

#include <algorithm>

namespace plait::backend::gpu {
namespace {

constexpr int kKeptRotations = 256;  // Few images have more patches on a side.

bool is_kept(const RopePosition& place) {
  return std::ranges::min(place) >= 0 && std::ranges::max(place) < kKeptRotations;
}

}  // namespace

RotationWriter::RotationWriter(const program::Program& program) : ropes_(program.ropes) {
  if (program.pass_ends.empty()) return;
  const size_t floats = rotation_floats(program);
  kept_.resize(ropes_.size() * kKeptRotations * floats);
  for (size_t at = 0; at * floats < kept_.size(); ++at) {
    write_rotation(ropes_[at / kKeptRotations], {}, static_cast<int>(at % kKeptRotations),
                   std::span(kept_).subspan(at * floats, floats));
  }
}

void RotationWriter::write(int rope, const Segment& segment, int position,
                           std::span<float> out) const {
  const std::vector<int>& axes = ropes_[rope].axes;
  const int token = position - segment.first_position;
  if (kept_.empty() || axes.empty() || ropes_[rope].query_growth.strength != 0 ||
      segment.rope_positions.empty() || !is_kept(segment.rope_positions[token])) {
    return write_rotation(ropes_[rope], segment, position, out);
  }
  for (size_t pair = 0; pair < axes.size(); ++pair) {
    const int along = segment.rope_positions[token][axes[pair]];
    const float* kept = &kept_[(rope * kKeptRotations + along) * out.size()];
    out[pair] = kept[pair];
    out[axes.size() + pair] = kept[axes.size() + pair];
  }
  out.back() = 1;
}

}  // namespace plait::backend::gpu
